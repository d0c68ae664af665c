#pragma once

#include <array>
#include <string>

#include "racktwin/serving/deployment.hpp"

namespace racktwin {

// Four in five measurements that a fit never saw lay between these multiples of its prediction.
struct Interval {
  double low = 1;
  double high = 1;

  bool holds(double ratio) const { return ratio >= low && ratio <= high; }
};

struct ServingIntervals {
  Interval tpot, ttft, output, tpot_p90, tpot_p99, ttft_p90, ttft_p99;
  // Two deployments whose predictions differ by less than this share cannot be told apart.
  double resolution = 0;

  // For a target's statistic: the mean's up to the median, and else the nearest tail's.
  Interval tpot_at(std::optional<double> percentile) const {
    return nearest(percentile, tpot, tpot_p90, tpot_p99);
  }
  Interval ttft_at(std::optional<double> percentile) const {
    return nearest(percentile, ttft, ttft_p90, ttft_p99);
  }

 private:
  static Interval nearest(std::optional<double> percentile, Interval mean, Interval p90, Interval p99) {
    return percentile > 95.0 ? p99 : (percentile > 50.0 ? p90 : mean);
  }
};

// In the order in which runs are scored.
inline constexpr std::array kIntervals = {&ServingIntervals::tpot,     &ServingIntervals::ttft,
                                          &ServingIntervals::output,   &ServingIntervals::tpot_p90,
                                          &ServingIntervals::tpot_p99, &ServingIntervals::ttft_p90,
                                          &ServingIntervals::ttft_p99};

// Kinds of run whose errors differ enough to have intervals of their own.
enum class RunKind { plain, speculating, compressed_attention, both };
inline constexpr std::array kRunKindNames = {"plain", "speculating", "compressed_attention", "both"};
RunKind run_kind(const Service& service);
using IntervalsByKind = std::array<ServingIntervals, kRunKindNames.size()>;

// From data/measured/intervals*.toml. Beyond what was measured they come from leaving out whole models.
const ServingIntervals& stored_intervals(bool is_extrapolated, Software software = Software::cuda,
                                         RunKind kind = RunKind::plain);

// That file's text.
std::string to_toml(const IntervalsByKind& measured, const IntervalsByKind& extrapolated);

// Of agents' replays, which stand for all contexts beyond kFittedContext; and that file's text.
const ServingIntervals& long_context_intervals();
std::string long_context_toml(const ServingIntervals& intervals);

}  // namespace racktwin
