#pragma once

#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/calibration/serving_measured.hpp"
#include "racktwin/questions/serving_intervals.hpp"

namespace racktwin {

// Runs, each with a prediction.
struct ScoredRuns {
  std::vector<MeasuredRun> runs;
  std::vector<Metrics> predicted;

  template <typename Predicate>
  ScoredRuns where(Predicate is_kept) const {
    ScoredRuns kept;
    for (std::size_t at = 0; at < runs.size(); ++at) {
      if (!is_kept(at)) continue;
      kept.runs.push_back(runs[at]);
      kept.predicted.push_back(predicted[at]);
    }
    return kept;
  }
  ScoredRuns on(std::string_view system) const;
  ScoredRuns of(RunKind kind) const;

  std::vector<double> errors(Metric metric) const { return errors_of(runs, predicted, metric); }
  ErrorSummary summary(Metric metric) const { return summarise_errors(errors(metric)); }
  // The share that have an answer.
  double coverage() const;
  // How many measurements lie within the interval of their prediction.
  int count_within(const IntervalsByKind& intervals, Metric metric) const;
};

// Under each engine's stored timing.
ScoredRuns score_stored(std::vector<MeasuredRun> runs);

// Over pairs of deployments of one model, system, lengths and concurrency.
struct Ranking {
  int pairs = 0;       // whose measured TPOT differs by over 10%
  double ordered = 0;  // the share of those that are predicted in the right order
  double resolution = 0;
};

Ranking rank_pairs(const ScoredRuns& scored);

enum class LeftOut { deployments, models };
ServingIntervals intervals_from(const ScoredRuns& left_out, LeftOut unit);
// A kind with few runs takes the interval of all.
IntervalsByKind intervals_by_kind(const ScoredRuns& left_out, LeftOut unit);
// The wider of each.
ServingIntervals widest(const ServingIntervals& a, const ServingIntervals& b);

}  // namespace racktwin
