#include "racktwin/calibration/serving_scores.hpp"
#include "racktwin/calibration/validate.hpp"
#include "racktwin/commands/plan.hpp"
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

// Nothing is fitted to these runs.
TEST(Mlperf, IsPredictedFromBothSides) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const ScoredTable table =
      validate({.tables = {testing::shared_path("measurements/mlperf_runs.csv")}}).tables.front();
  EXPECT_GE(table.all.coverage(), 0.9);
  EXPECT_LE(table.all.errors[kOutput].median, 0.15);
}

}  // namespace
}  // namespace racktwin
