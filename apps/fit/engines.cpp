// Refits the timing in data/engines and the intervals in data/measured, and prints the errors on runs that
// were left out of the fit.
#include <cstdio>
#include <exception>
#include <map>
#include <memory>
#include <set>

#include <filesystem>
#include "main.hpp"
#include "racktwin/calibration/engine_fit.hpp"
#include "racktwin/calibration/serving_scores.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

constexpr int kFolds = 5;
// Early rounds take every so many runs. Starting from the stored timing, these are enough.
constexpr std::array<std::size_t, 2> kStrides = {3, 1};

constexpr std::array kPrinted = {kTpot, kTtft, kOutput, kTpotP99, kTtftP99};

void print_line(std::string_view name, const ScoredRuns& scored) {
  fmt::print("{:<36}{:>6}{:>8.1f}%", name, scored.runs.size(), 100 * scored.coverage());
  for (const Metric metric : kPrinted) {
    const ErrorSummary error = scored.summary(metric);
    fmt::print("{:>21}", error.rows == 0 ? ""
                                         : fmt::format("{:.1f}{:>6.0f}{:>+7.1f}", 100 * error.median,
                                                       100 * error.p90, 100 * error.bias));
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

// The table of each run, and its kind within that.
std::vector<std::string> groups_of(const MeasuredRun& each) {
  const std::string table = std::filesystem::path(each.origin.substr(0, each.origin.rfind(':'))).filename();
  std::vector<std::string> groups = {table};
  if (run_kind(*each.run.service) >= RunKind::compressed_attention) groups.push_back(table + ", compressed");
  if (each.run.service->options.spec_tokens > 0) groups.push_back(table + ", speculating");
  return groups;
}

// With the share of each group that lies within intervals from the other folds' errors.
void print_groups(const ScoredRuns& left_out, const std::vector<int>& folds, LeftOut unit) {
  std::vector<IntervalsByKind> intervals(kFolds);
  for (int fold = 0; fold < kFolds; ++fold)
    intervals[fold] =
        intervals_by_kind(left_out.where([&](std::size_t at) { return folds[at] % kFolds != fold; }), unit);
  std::map<std::string, std::set<std::size_t>> groups;
  for (std::size_t at = 0; at < left_out.runs.size(); ++at) {
    for (const std::string& group : groups_of(left_out.runs[at])) groups[group].insert(at);
  }
  for (const auto& group : groups) {
    const ScoredRuns all = left_out.where([&](std::size_t at) { return group.second.contains(at); });
    print_line("  " + group.first, all);
    Metrics within{};
    for (int fold = 0; fold < kFolds; ++fold) {
      const ScoredRuns own = left_out.where(
          [&](std::size_t at) { return folds[at] % kFolds == fold && group.second.contains(at); });
      for (const Metric metric : kPrinted) within[metric] += own.count_within(intervals[fold], metric);
    }
    fmt::print("{:<51}", "    80% intervals hold");
    for (const Metric metric : kPrinted) {
      const int rows = all.summary(metric).rows;
      fmt::print("{:>21}", rows == 0 ? "" : fmt::format("{:.1f}% of {}", 100 * within[metric] / rows, rows));
    }
    fmt::print("\n");
  }
}

std::string csv_rows(const ScoredRuns& scored) {
  std::string text;
  for (std::size_t at = 0; at < scored.runs.size(); ++at) {
    text += "\n" + scored.runs[at].id + "," + scored.runs[at].run.service->platform.system.name;
    for (const Metric metric : kMetricsWithTails)
      text += fmt::format(",{:.6g},{:.6g}", scored.runs[at].measured[metric], scored.predicted[at][metric]);
  }
  return text;
}

// Fits and scores one stage, and writes its part of `data`, if that is given. Returns the runs as left out.
ScoredRuns run_stage(EngineFit& fit, const std::vector<MeasuredRun>& runs, Software software,
                     const std::string& data) {
  for (const std::size_t stride : kStrides) fit.improve(stride);

  const std::vector<int> folds = deal_folds(keys_of(runs, &MeasuredRun::deployment), kFolds);
  ScoredRuns by_deployment{runs, predict_left_out(fit.problem(), folds)};
  fmt::print("{:<36}{:>6}{:>9}{:>21}{:>21}{:>21}{:>21}{:>21}\n", "Errors in %", "rows", "answered",
             "TPOT median,p90,bias", "TTFT", "output", "p99 TPOT", "p99 TTFT");
  print_line("Whole deployments left out", by_deployment);
  print_groups(by_deployment, folds, LeftOut::deployments);
  print_slices(by_deployment,
               keys_of(runs, [](const MeasuredRun& each) { return each.run.service->platform.system.name; }));
  print_slices(by_deployment,
               keys_of(runs, [](const MeasuredRun& each) { return each.run.service->platform.engine.name; }));

  const std::vector<std::string> models = keys_of(runs, &MeasuredRun::model);
  const std::vector<int> model_folds = deal_folds(models, static_cast<int>(runs.size()));
  const ScoredRuns by_model{runs, predict_left_out(fit.problem(), model_folds)};
  print_line("Whole models left out", by_model);
  print_groups(by_model, model_folds, LeftOut::models);
  fmt::print("The median model's TPOT error is {:.1f}%\n",
             100 * quantile_of(print_slices(by_model, models), 0.5));

  const Ranking ranking = rank_pairs(by_deployment);
  fmt::print("{:.1f}% of {} pairs of deployments are in the right order\n", 100 * ranking.ordered,
             ranking.pairs);

  if (data.empty()) return by_deployment;
  for (const std::string& engine : engine_names()) {
    const std::string path = fmt::format("{}/engines/{}.toml", data, engine);
    write_file(path, fit.rewritten(engine, read_text_file(path)));
  }
  const IntervalsByKind intervals = intervals_by_kind(by_deployment, LeftOut::deployments);
  IntervalsByKind wider = intervals_by_kind(by_model, LeftOut::models);
  std::ranges::transform(intervals, wider, wider.begin(), widest);
  write_file(fmt::format("{}/measured/{}.toml", data, measured_file("intervals", software)),
             to_toml(intervals, wider));
  return by_deployment;
}

int run(const std::vector<std::string>& arguments) {
  const auto data = std::ranges::find_if(arguments, [](const std::string& path) { return is_folder(path); });
  if (data == arguments.begin() || arguments.end() - data > 2 || arguments[0].starts_with('-')) {
    fmt::print(stderr,
               "Usage: racktwin-fit-engines SERVING.csv... [TAILS.csv] [DATA_FOLDER [LEFT_OUT.csv]]\n");
    return 2;
  }
  std::map<Software, std::vector<MeasuredRun>> stages;
  for (auto table = arguments.begin(); table != data; ++table) {
    if (!TableReader(*table, {"id", "model", "isl", "tpot_p99_ms"}).find("model")) {
      for (auto& [software, earlier] : stages) add_measurements(earlier, *table);
      continue;
    }
    std::vector<MeasuredRun> runs = read_measured_runs(*table, kDefaultSystem, "");
    if (runs.empty()) throw InputError("{} has no rows; add some under the header", *table);
    for (MeasuredRun& each : runs)
      stages[each.run.service->platform.system.gpu.software].push_back(std::move(each));
  }

  // A stage that has no runs stays as it is stored.
  BaseTiming base = [](const Engine& engine) {
    return load_engine(engine.name + "@" + engine.version).timing;
  };
  std::string left_out = "id,system";
  for (const char* column : kMetricColumns) left_out += fmt::format(",{0},predicted_{0}", column);
  for (const auto& [software, runs] : stages) {
    const bool is_first = software == Software::cuda;
    const auto fit = std::make_shared<EngineFit>(runs, is_first ? BaseTiming() : base);
    left_out += csv_rows(run_stage(*fit, runs, software, data == arguments.end() ? "" : *data));
    if (is_first) base = [fit](const Engine& engine) { return fit->base_timing(engine); };
  }
  if (arguments.end() - data == 2) write_file(arguments.back(), left_out + "\n");
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
