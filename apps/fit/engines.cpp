// Refits the timing in data/engines and the intervals in data/measured, and prints the errors on runs that
// were left out of the fit.
#include <cstdio>
#include <exception>
#include <set>

#include "main.hpp"
#include "racktwin/calibration/engine_fit.hpp"
#include "racktwin/calibration/serving_scores.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

constexpr int kFolds = 5;
// Early rounds take every so many runs. Starting from the stored timing, these are enough.
constexpr std::array<std::size_t, 2> kStrides = {3, 1};

void print_line(std::string_view name, const ScoredRuns& scored) {
  fmt::print("{:<36}{:>6}{:>8.1f}%", name, scored.runs.size(), 100 * scored.coverage());
  for (const Metric metric : kMetrics) {
    const ErrorSummary error = scored.summary(metric);
    if (error.rows > 0)
      fmt::print("{:>11.1f}{:>7.1f}{:>+7.1f}", 100 * error.median, 100 * error.p90, 100 * error.bias);
  }
  fmt::print("\n");
}

// Returns each slice's median TPOT error.
std::vector<double> print_slices(const ScoredRuns& scored, const std::vector<std::string>& keys) {
  std::vector<double> medians;
  for (const std::string& key : std::set(keys.begin(), keys.end())) {
    const ScoredRuns slice = scored.where([&](std::size_t at) { return keys[at] == key; });
    print_line("  " + key, slice);
    medians.push_back(slice.summary(kTpot).median);
  }
  return medians;
}

// Each fold is held against intervals from the other folds' errors.
void print_intervals(const ScoredRuns& left_out, const std::vector<int>& folds) {
  Metrics within{};
  for (int fold = 0; fold < kFolds; ++fold) {
    const ServingIntervals intervals =
        intervals_from(left_out.where([&](std::size_t at) { return folds[at] != fold; }));
    const ScoredRuns own = left_out.where([&](std::size_t at) { return folds[at] == fold; });
    for (const Metric metric : kMetrics) within[metric] += own.count_within(intervals, metric);
  }
  for (const Metric metric : kMetrics) {
    fmt::print("80% intervals hold {:.1f}% of {}\n",
               100 * within[metric] / std::max(1, left_out.summary(metric).rows), kMetricNames[metric]);
  }
}

std::string to_csv(const ScoredRuns& scored) {
  std::string text = "system";
  for (const char* column : kMetricColumns) text += fmt::format(",{0},predicted_{0}", column);
  for (std::size_t at = 0; at < scored.runs.size(); ++at) {
    text += "\n" + scored.runs[at].run.service->platform.system.name;
    for (const Metric metric : kMetrics)
      text += fmt::format(",{:.6g},{:.6g}", scored.runs[at].measured[metric], scored.predicted[at][metric]);
  }
  return text + "\n";
}

int run(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.size() > 3 || arguments[0].starts_with('-')) {
    fmt::print(stderr, "Usage: racktwin-fit-engines SERVING.csv [DATA_FOLDER [LEFT_OUT.csv]]\n");
    return 2;
  }
  const std::vector<MeasuredRun> runs = read_measured_runs(arguments[0], "gb200-nvl72", kDefaultEngine);
  if (runs.empty()) throw InputError("{} has no rows; add some under the header", arguments[0]);
  EngineFit fit(runs);
  for (const std::size_t stride : kStrides) fit.improve(stride);

  const std::vector<int> folds = deal_folds(keys_of(runs, &MeasuredRun::deployment), kFolds);
  const ScoredRuns by_deployment{runs, predict_left_out(fit.problem(), folds)};
  fmt::print("{:<36}{:>6}{:>9}{:>25}{:>25}{:>25}\n", "Errors in %", "rows", "answered",
             "TPOT median, p90, bias", "TTFT", "output");
  print_line("Whole deployments left out", by_deployment);
  print_slices(by_deployment,
               keys_of(runs, [](const MeasuredRun& each) { return each.run.service->platform.system.name; }));
  print_slices(by_deployment,
               keys_of(runs, [](const MeasuredRun& each) { return each.run.service->platform.engine.name; }));

  const std::vector<std::string> models = keys_of(runs, &MeasuredRun::model);
  const ScoredRuns by_model{
      runs, predict_left_out(fit.problem(), deal_folds(models, static_cast<int>(runs.size())))};
  print_line("Whole models left out", by_model);
  fmt::print("The median model's TPOT error is {:.1f}%\n",
             100 * quantile_of(print_slices(by_model, models), 0.5));
  print_intervals(by_deployment, folds);
  const Ranking ranking = rank_pairs(by_deployment);
  fmt::print("{:.1f}% of {} pairs of deployments are in the right order\n", 100 * ranking.ordered,
             ranking.pairs);

  if (arguments.size() < 2) return 0;
  for (const std::string& engine : engine_names()) {
    const std::string path = fmt::format("{}/engines/{}.toml", arguments[1], engine);
    write_file(path, fit.rewritten(engine, read_text_file(path)));
  }
  const ServingIntervals intervals = intervals_from(by_deployment);
  write_file(arguments[1] + "/measured/intervals.toml",
             to_toml(intervals, widest(intervals, intervals_from(by_model))));
  if (arguments.size() == 3) write_file(arguments[2], to_csv(by_deployment));
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
