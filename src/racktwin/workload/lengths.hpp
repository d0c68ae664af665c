#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "racktwin/core/random.hpp"
#include "racktwin/core/units.hpp"

namespace racktwin {

inline constexpr int kLongestSequence = 100'000'000;
inline constexpr double kLongestPauseSeconds = 1e7;

struct Distribution;

// Lengths between two ends, both included: uniform, or with a long tail that is cut at those ends.
struct LengthRange {
  int least = 0;
  int most = 0;
  std::shared_ptr<const Distribution> tail;

  int mean() const;
  // `share` of the lengths are no longer than this.
  double quantile(double share) const;
  int draw(Random& random) const;
  bool is_fixed() const { return least == most; }
};

// 8192, 6554:8192, or a Distribution.
LengthRange parse_length_range(std::string_view text);
std::string to_string(const LengthRange& range);

// Exponential, or with a tail of its own.
struct Pause {
  Seconds mean;
  std::shared_ptr<const Distribution> tail;

  Seconds draw(Random& random) const;
};

// 20s, or a Distribution of times.
Pause parse_pause(std::string_view text);
std::string to_string(const Pause& pause);

}  // namespace racktwin
