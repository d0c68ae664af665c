#include "racktwin/calibration/serving_scores.hpp"

#include <algorithm>
#include <cmath>

#include <set>
#include "racktwin/core/parallel.hpp"

namespace racktwin {
namespace {

constexpr double kIntervalShare = 0.8;
constexpr double kClearDifference = 1.1;
constexpr std::size_t kFewestForInterval = 40;

// Runs that were left out together err together, and the quantiles of a few such groups lie too close. So
// each end moves out by half a group.
Interval interval_from(const ScoredRuns& left_out, Metric metric, LeftOut unit) {
  std::set<std::string> groups;
  for (const MeasuredRun& each : left_out.runs) {
    if (each.measured[metric] > 0) groups.insert(unit == LeftOut::models ? each.model() : each.deployment());
  }
  const double tail = (1 - kIntervalShare) / 2;
  const double beyond =
      std::max(tail / 2, tail - 0.5 / static_cast<double>(std::max<std::size_t>(groups.size(), 1)));
  std::vector<double> ratios = left_out.errors(metric);
  for (double& each : ratios) each = 1 / (1 + each);
  return {std::min(1.0, quantile_of(ratios, beyond)), std::max(1.0, quantile_of(ratios, 1 - beyond))};
}

std::string contest_of(const MeasuredRun& each) {
  const Workload& load = each.run.load;
  return fmt::format("{} {} {} {} {}", each.model(), each.run.service->platform.system.name, load.input.most,
                     load.output.most, load.concurrency.value_or(0));
}

}  // namespace

ScoredRuns ScoredRuns::on(std::string_view system) const {
  return where([&](std::size_t at) { return runs[at].run.service->platform.system.name == system; });
}

double ScoredRuns::coverage() const {
  const auto answered = std::ranges::count_if(predicted, [](const Metrics& each) { return each[kTtft] > 0; });
  return static_cast<double>(answered) / static_cast<double>(std::max<std::size_t>(predicted.size(), 1));
}

ScoredRuns ScoredRuns::of(RunKind kind) const {
  return where([&](std::size_t at) { return run_kind(*runs[at].run.service) == kind; });
}

int ScoredRuns::count_within(const IntervalsByKind& intervals, Metric metric) const {
  int within = 0;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const Interval interval =
        intervals[static_cast<std::size_t>(run_kind(*runs[at].run.service))].*kIntervals[metric];
    within += predicted[at][metric] > 0 && interval.holds(runs[at].measured[metric] / predicted[at][metric])
                  ? 1
                  : 0;
  }
  return within;
}

ScoredRuns score_stored(std::vector<MeasuredRun> runs) {
  std::vector<Metrics> predicted(runs.size());
  parallel_for(runs.size(), [&](std::size_t at) { predicted[at] = try_predict(runs[at].run); });
  return {std::move(runs), std::move(predicted)};
}

Ranking rank_pairs(const ScoredRuns& scored) {
  struct Entry {
    std::string deployment;
    double measured, predicted;
  };
  std::map<std::string, std::vector<Entry>> contests;
  std::vector<double> slips;
  Ranking ranking;
  for (std::size_t at = 0; at < scored.runs.size(); ++at) {
    const Entry entry{scored.runs[at].deployment(), scored.runs[at].measured[kTpot],
                      scored.predicted[at][kTpot]};
    if (entry.measured <= 0 || entry.predicted <= 0) continue;
    std::vector<Entry>& rivals = contests[contest_of(scored.runs[at])];
    for (const Entry& rival : rivals) {
      if (rival.deployment == entry.deployment) continue;
      const double measured = std::log(entry.measured / rival.measured);
      const double predicted = std::log(entry.predicted / rival.predicted);
      slips.push_back(std::expm1(std::abs(predicted - measured)));
      if (std::abs(measured) <= std::log(kClearDifference)) continue;
      ++ranking.pairs;
      ranking.ordered += measured * predicted > 0 ? 1 : 0;
    }
    rivals.push_back(entry);
  }
  ranking.ordered /= std::max(1, ranking.pairs);
  ranking.resolution = quantile_of(slips, kIntervalShare);
  return ranking;
}

// A tail that few runs have measured takes the interval of its mean.
ServingIntervals intervals_from(const ScoredRuns& left_out, LeftOut unit) {
  constexpr std::array kMeanOf = {kTpot, kTtft, kOutput, kTpot, kTpot, kTtft, kTtft};
  ServingIntervals intervals{.resolution = rank_pairs(left_out).resolution};
  for (const Metric metric : kMetricsWithTails) {
    const bool are_few = left_out.errors(metric).size() < kFewestForInterval;
    intervals.*kIntervals[metric] = interval_from(left_out, are_few ? kMeanOf[metric] : metric, unit);
  }
  return intervals;
}

IntervalsByKind intervals_by_kind(const ScoredRuns& left_out, LeftOut unit) {
  IntervalsByKind all;
  all.fill(intervals_from(left_out, unit));
  for (std::size_t kind = 0; kind < all.size(); ++kind) {
    const ScoredRuns own = left_out.of(static_cast<RunKind>(kind));
    for (const Metric metric : kMetricsWithTails) {
      if (own.errors(metric).size() >= kFewestForInterval)
        all[kind].*kIntervals[metric] = interval_from(own, metric, unit);
    }
  }
  return all;
}

ServingIntervals widest(const ServingIntervals& a, const ServingIntervals& b) {
  ServingIntervals wide{.resolution = std::max(a.resolution, b.resolution)};
  for (const auto each : kIntervals)
    wide.*each = {std::min((a.*each).low, (b.*each).low), std::max((a.*each).high, (b.*each).high)};
  return wide;
}

}  // namespace racktwin
