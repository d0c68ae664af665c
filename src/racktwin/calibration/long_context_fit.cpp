#include "racktwin/calibration/long_context_fit.hpp"

#include <cmath>
#include <cstdlib>
#include <limits>

#include "racktwin/core/parallel.hpp"

namespace racktwin {

namespace {

// What a run's error of e times costs in each metric, against a ratio of e. TTFT is by far the noisiest.
constexpr Metrics kLongErrorCosts = {1, 0.3, 1};
constexpr double kRatioCost = 0.5;
constexpr int kPlacesTried = 60;

// At this share of the way between the bounds.
double ratio_at(double share) {
  return LongContextRatio::kLeast * std::pow(LongContextRatio::kMost / LongContextRatio::kLeast, share);
}

Generation generation_of(const ServingRun& run) {
  return run.service->platform.system.gpu.generation;
}

}  // namespace

ServingFigures predict_under(const ServingRun& run, const RatiosByGeneration& ratios) {
  Service service = *run.service;
  const auto own = ratios.find(generation_of(run));
  service.platform.long_contexts = own == ratios.end() ? LongContextRatios() : own->second;
  ServingRun changed = run;
  changed.service = std::make_shared<Service>(std::move(service));
  return predict(changed);
}

LongContextFit::LongContextFit(std::span<const MeasuredRun> runs) {
  for (const MeasuredRun& each : runs) {
    const std::optional<AttentionKind> kind = attention_of(each.run.service->model);
    if (kind && typical_lengths(each.run.load).input > kFittedContext) sampled_.push_back({&each, *kind});
  }
  parallel_for(sampled_.size(), [&](std::size_t at) {
    Sampled& each = sampled_[at];
    for (std::size_t point = 0; point < each.errors.size(); ++point) {
      const auto [row, column] = std::div(static_cast<int>(point), kGrid);
      LongContextRatios ratios;
      ratios.fill({ratio_at(row / (kGrid - 1.0)), ratio_at(column / (kGrid - 1.0))});
      const Metrics predicted =
          metrics_of(predict_under(each.run->run, {{generation_of(each.run->run), ratios}}));
      for (const Metric metric : kMetrics) {
        if (each.run->measured[metric] > 0)
          each.errors[point][metric] = std::log(predicted[metric] / each.run->measured[metric]);
      }
    }
  });
}

double LongContextFit::loss(const Sampled& sampled, double decode_place, double prefill_place) {
  const int row = std::min(static_cast<int>(decode_place), kGrid - 2);
  const int column = std::min(static_cast<int>(prefill_place), kGrid - 2);
  double sum = 0;
  for (const Metric metric : kMetrics) {
    const auto along = [&](int at) {
      return std::lerp(sampled.errors[at * kGrid + column][metric],
                       sampled.errors[at * kGrid + column + 1][metric], prefill_place - column);
    };
    sum += kLongErrorCosts[metric] * std::abs(std::lerp(along(row), along(row + 1), decode_place - row));
  }
  return sum;
}

RatiosByGeneration LongContextFit::solve(const std::function<bool(const MeasuredRun&)>& is_included) const {
  std::map<std::pair<Generation, AttentionKind>, std::vector<const Sampled*>> groups;
  for (const Sampled& each : sampled_) {
    if (is_included(*each.run)) groups[{generation_of(each.run->run), each.kind}].push_back(&each);
  }
  RatiosByGeneration all;
  for (const auto& [key, members] : groups) {
    double least = std::numeric_limits<double>::infinity();
    for (int tried = 0; tried < kPlacesTried * kPlacesTried; ++tried) {
      const auto [row, column] = std::div(tried, kPlacesTried);
      const double decode = row / (kPlacesTried - 1.0);
      const double prefill = column / (kPlacesTried - 1.0);
      double sum =
          kRatioCost * (std::abs(std::log(ratio_at(decode))) + std::abs(std::log(ratio_at(prefill))));
      for (const Sampled* each : members) sum += loss(*each, decode * (kGrid - 1), prefill * (kGrid - 1));
      if (sum >= least) continue;
      least = sum;
      all[key.first][static_cast<std::size_t>(key.second)] = {ratio_at(decode), ratio_at(prefill)};
    }
  }
  return all;
}

}  // namespace racktwin
