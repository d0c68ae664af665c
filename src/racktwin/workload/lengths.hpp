#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "racktwin/core/random.hpp"

namespace racktwin {

inline constexpr int kLongestSequence = 100'000'000;

// Lengths between two ends, both included: uniform, or log-normal and cut at those ends.
struct LengthRange {
  struct LogNormal {
    double median = 0;
    double sigma = 0;  // of the logarithm
    std::string written;
  };

  int least = 0;
  int most = 0;
  std::optional<LogNormal> log_normal;

  int mean() const;
  // `share` of the lengths are no longer than this.
  double quantile(double share) const;
  int draw(Random& random) const;
  bool is_fixed() const { return least == most; }
};

// 8192, 6554:8192, or a log-normal such as mean=3833,p90=9614,max=20000
LengthRange parse_length_range(std::string_view text);
std::string to_string(const LengthRange& range);

}  // namespace racktwin
