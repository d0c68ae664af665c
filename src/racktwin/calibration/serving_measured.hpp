#pragma once

#include <array>

#include "racktwin/questions/serving_rows.hpp"

namespace racktwin {

// What a serving run is scored on, in the units of a table's columns. Zero where it is not known.
using Metric = std::size_t;
inline constexpr Metric kTpot = 0;
inline constexpr Metric kTtft = 1;
inline constexpr Metric kOutput = 2;
inline constexpr std::array kMetrics = {kTpot, kTtft, kOutput};
// The tails follow, in the order of kTailColumns.
inline constexpr auto kMetricsWithTails = std::to_array<Metric>({kTpot, kTtft, kOutput, 3, 4, 5, 6});
inline constexpr Metric kTpotP99 = 4;
inline constexpr Metric kTtftP99 = 6;
inline constexpr std::array kMetricColumns = {"tpot_ms",       "ttft_ms",       "output_tok_s_per_gpu",
                                              kTailColumns[0], kTailColumns[1], kTailColumns[2],
                                              kTailColumns[3]};
inline constexpr std::array kMetricNames = {"TPOT",     "TTFT",     "output per GPU", "p90 TPOT",
                                            "p99 TPOT", "p90 TTFT", "p99 TTFT"};
using Metrics = std::array<double, kMetricsWithTails.size()>;

Metrics metrics_of(const ServingFigures& figures);

struct MeasuredRun {
  ServingRun run;
  Metrics measured{};
  std::string origin;  // file and line
  std::string id;      // its table's own, if it has one

  const std::string& model() const { return run.service->model.name; }
  // The same for all loads and engine versions of one model, format, system, engine and set of workers.
  std::string deployment() const;
};

// The system and engine stand in for a column that is absent.
std::vector<MeasuredRun> read_measured_runs(const std::string& path, const std::string& system,
                                            const std::string& engine);

// From a table that has only an `id` and further measurements of those runs.
void add_measurements(std::vector<MeasuredRun>& runs, const std::string& path);

// All zero if the run does not fit, or is overloaded.
Metrics try_predict(const ServingRun& run, const std::optional<EngineTiming>& timing = std::nullopt);

// Of predicted / measured - 1, where both are known.
std::vector<double> errors_of(std::span<const MeasuredRun> runs, std::span<const Metrics> predicted,
                              Metric metric);

}  // namespace racktwin
