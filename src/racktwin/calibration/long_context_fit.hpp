#pragma once

#include <array>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "racktwin/calibration/serving_measured.hpp"
#include "racktwin/cost/long_contexts.hpp"

namespace racktwin {

using RatiosByGeneration = std::map<Generation, LongContextRatios>;

// Fits attention's long-context ratios to replays of sessions, with the engines' timing held. A run can fall
// off the cache's cliff, so it is simulated on a grid of ratios, and not by its slopes.
class LongContextFit {
 public:
  // The runs must outlive this.
  explicit LongContextFit(std::span<const MeasuredRun> runs);

  // It reads no other run's measurements.
  RatiosByGeneration solve(const std::function<bool(const MeasuredRun&)>& is_included) const;

 private:
  static constexpr int kGrid = 4;
  struct Sampled {
    const MeasuredRun* run = nullptr;
    AttentionKind kind = AttentionKind::grouped;
    std::array<Metrics, std::size_t{kGrid} * kGrid>
        errors{};  // logarithms, by decode's ratio and then prefill's
  };
  static double loss(const Sampled& sampled, double decode_place, double prefill_place);

  std::vector<Sampled> sampled_;
};

ServingFigures predict_under(const ServingRun& run, const RatiosByGeneration& ratios);

}  // namespace racktwin
