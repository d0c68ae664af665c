#include "racktwin/calibration/serving_scores.hpp"
#include "racktwin/calibration/validate.hpp"
#include "racktwin/commands/plan.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

double plan_error(const std::string& model, const std::string& precision, int gpus, Lengths lengths,
                  double published) {
  const PlanResult result =
      plan({.setup = {.model = {model, precision}, .machine = {.budget = {.gpus = gpus}}},
            .load = {.input = LengthRange{lengths.input, lengths.input},
                     .output = LengthRange{lengths.output, lengths.output}},
            .is_bare = true});
  const double error = result.systems.front().best.value().output().value() / gpus / published - 1;
  fmt::print("{} {}/{} on {} GPUs: {:+.1f}%\n", model, lengths.input, lengths.output, gpus, 100 * error);
  return error;
}

// This table is not fitted to.
TEST(Plan, LandsNearWhatTunedSystemsPublish) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "28 searches are too slow under the sanitizers";
  std::vector<double> errors;
  for (TableReader row(testing::shared_path("measurements/published.csv"), {"system", "model"});
       row.next();) {
    if (row.text("system") != "gb200-nvl72" || row.text("phase") != "agg" ||
        row.text("metric") != "output_tok_s_per_gpu")
      continue;
    errors.push_back(plan_error(row.text("model"), row.text("precision"), row.count("gpus", 1, 72),
                                {row.count("isl", 1, 100'000), row.count("osl", 1, 100'000)},
                                row.number("value")));
  }
  const ErrorSummary summary = summarise_errors(errors);
  fmt::print("{} rows: median {:.1f}%, signed {:+.1f}%\n", summary.rows, 100 * summary.median,
             100 * summary.bias);
  EXPECT_GE(summary.rows, 20);
  EXPECT_LE(summary.median, 0.25);
}

auto question_of(const MeasuredRun& each) {
  const Service& service = *each.run.service;
  return std::tuple(each.model(), main_format(service.model), each.run.load.input.most, each.run.load.output.most, service.options.spec_tokens > 0);
}

// No other GB200 run of the same model, format and lengths has both a shorter TPOT and more output for each GPU.
std::vector<MeasuredRun> best_measured_runs() {
  std::vector<MeasuredRun> runs = read_measured_runs(testing::shared_path("measurements/serving.csv"), "", "");
  add_measurements(runs, testing::shared_path("measurements/serving_tails.csv"));
  std::ranges::move(read_measured_runs(testing::shared_path("measurements/serving_wide.csv"), "", ""), std::back_inserter(runs));
  std::erase_if(runs, [](const MeasuredRun& each) { return each.run.setup.system != "gb200-nvl72" || each.measured[kOutput] == 0; });
  std::vector<MeasuredRun> best;
  std::ranges::copy_if(runs, std::back_inserter(best), [&](const MeasuredRun& each) {
    return std::ranges::none_of(runs, [&](const MeasuredRun& other) {
      return other.measured[kTpot] <= each.measured[kTpot] && other.measured[kOutput] > each.measured[kOutput] && question_of(other) == question_of(each);
    });
  });
  return best;
}

TEST(Plan, PromisesWhatTheBestMeasuredRunsGave) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  std::vector<double> ratios;
  for (const MeasuredRun& each : best_measured_runs()) {
    const ServingSetup& ran = each.run.setup;
    const int gpus = each.run.deployment.gpus();
    const PlanResult result = plan(
        {.setup = {.model = ran.model, .machine = {.budget = {.gpus = gpus}},
                   .options = {.spec_tokens = ran.options.spec_tokens, .spec_accept_length = ran.options.spec_accept_length},
                   .targets = {.tpot = Target{each.measured[kTpot] * kMillisecond}}},
         .load = {.input = each.run.load.input, .output = each.run.load.output},
         .is_bare = true});
    const std::optional<PlanReport>& best = result.systems.front().best;
    ratios.push_back(best ? best->output().value() / gpus / each.measured[kOutput] : 0);
    fmt::print("{:.2f} {}, {} at {} ms, {}: {}\n", ratios.back(), each.id, each.deployment(), each.measured[kTpot], ran.engine, best ? to_string(best->question.deployment) : "no plan");
  }
  const auto near = std::ranges::count_if(ratios, [](double ratio) { return ratio >= 0.75 && ratio <= 1.5; });
  fmt::print("{} runs: median {:.2f}; {} are within 0.75 to 1.5\n", ratios.size(), quantile_of(ratios, 0.5), near);
  EXPECT_GE(quantile_of(ratios, 0.5), 0.9);
  EXPECT_LE(quantile_of(ratios, 0.5), 1.15);
  EXPECT_GE(near, 0.8 * std::ssize(ratios));
}

// Nothing is fitted to these runs.
TEST(Mlperf, IsPredictedFromBothSides) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const ScoredTable table = validate({.tables = {testing::shared_path("measurements/mlperf_runs.csv")}}).tables.front();
  EXPECT_GE(table.all.coverage(), 0.9);
  EXPECT_LE(table.all.errors[kOutput].median, 0.15);
}

}  // namespace
}  // namespace racktwin
