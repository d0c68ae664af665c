#pragma once

#include <vector>

#include "racktwin/core/units.hpp"

namespace racktwin {

// Sessions that outgrow their cache wait far longer than this for a first token, and others far less.
inline constexpr Seconds kCliffEdge = 10 * kSecond;

// How well replays with a prefix cache are predicted, beside their times.
class CacheScore {
 public:
  void add_ttft(Seconds measured, Seconds predicted);
  void add_hit_rate(double measured, double predicted);

  int runs() const { return runs_; }
  // Of those, the ones that are predicted on their own side of kCliffEdge.
  int on_right_side() const { return on_right_side_; }
  int hit_rates() const { return static_cast<int>(hit_errors_.size()); }
  double median_hit_error() const;
  int hit_rates_within_ten_points() const;

 private:
  int runs_ = 0;
  int on_right_side_ = 0;
  std::vector<double> hit_errors_;
};

}  // namespace racktwin
