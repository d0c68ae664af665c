// Rewrites data/measured/long-contexts.toml and intervals-agents.toml from replays of agents' sessions, and
// scores each deployment under a fit to the others.
#include <fmt/format.h>

#include "main.hpp"
#include "racktwin/calibration/cache_score.hpp"
#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/calibration/long_context_fit.hpp"
#include "racktwin/calibration/serving_scores.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 2, 3, "AGENTIC_CSV DATA_FOLDER [LEFT_OUT_CSV]");
  const std::vector<MeasuredRun> runs = read_measured_runs(arguments[0], kDefaultSystem, kDefaultEngine);
  const LongContextFit fit(runs);
  write_file(arguments[1] + "/measured/long-contexts.toml",
             to_toml(fit.solve([](const MeasuredRun&) { return true; })));

  std::map<std::string, RatiosByGeneration> without;
  std::vector<Metrics> predicted;
  CacheScore cache;
  std::string rows =
      "predicted_tpot_ms,predicted_ttft_ms,predicted_output_tok_s_per_gpu,predicted_gpu_hit_rate\n";
  TableReader table(arguments[0], ServingRowReader::columns());
  for (const MeasuredRun& each : runs) {
    const auto [ratios, is_new] = without.try_emplace(each.deployment());
    if (is_new)
      ratios->second =
          fit.solve([&](const MeasuredRun& other) { return other.deployment() != each.deployment(); });
    const ServingFigures figures = predict_under(each.run, ratios->second);
    const Metrics& metrics = predicted.emplace_back(metrics_of(figures));
    rows += fmt::format("{},{},{},{}\n", metrics[kTpot], metrics[kTtft], metrics[kOutput], figures.gpu_hits);
    cache.add_ttft(each.measured[kTtft] * kMillisecond, figures.ttft);
    table.next();
    if (table.has("gpu_hit_rate")) cache.add_hit_rate(table.number("gpu_hit_rate"), figures.gpu_hits);
    if (table.has("offload_hit_rate"))
      cache.add_hit_rate(table.number("offload_hit_rate"), figures.offload_hits);
  }
  if (arguments.size() > 2) write_file(arguments[2], rows);

  const ServingIntervals intervals =
      widest(intervals_from({runs, predicted}, LeftOut::deployments), stored_intervals(true));
  write_file(arguments[1] + "/measured/intervals-agents.toml", long_context_toml(intervals));
  fmt::print("{} runs, leaving out each of {} deployments\n", runs.size(), without.size());
  for (const Metric metric : kMetrics) {
    const ErrorSummary error = summarise_errors(errors_of(runs, predicted, metric));
    fmt::print("{}: median error {:.1f}%, p90 {:.0f}%, signed {:+.1f}%\n", kMetricNames[metric],
               100 * error.median, 100 * error.p90, 100 * error.bias);
  }
  fmt::print(
      "{} are on the right side of 10 s; {} of {} hit rates are within 10 points, and the median error is "
      "{:.1f}\n",
      cache.on_right_side(), cache.hit_rates_within_ten_points(), cache.hit_rates(),
      100 * cache.median_hit_error());
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
