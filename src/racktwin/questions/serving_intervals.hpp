#pragma once

#include <string>

#include "racktwin/hardware/system.hpp"

namespace racktwin {

// Four in five measurements that a fit never saw lay between these multiples of its prediction.
struct Interval {
  double low = 1;
  double high = 1;

  bool holds(double ratio) const { return ratio >= low && ratio <= high; }
};

struct ServingIntervals {
  Interval tpot, ttft, output;
  // Two deployments whose predictions differ by less than this share cannot be told apart.
  double resolution = 0;
};

// From data/measured/intervals*.toml. Beyond what was measured they come from leaving out whole models.
const ServingIntervals& stored_intervals(bool is_extrapolated, Software software = Software::cuda);

// That file's text.
std::string to_toml(const ServingIntervals& measured, const ServingIntervals& extrapolated);

// Of agents' replays, which stand for all contexts beyond kFittedContext; and that file's text.
const ServingIntervals& long_context_intervals();
std::string long_context_toml(const ServingIntervals& intervals);

}  // namespace racktwin
