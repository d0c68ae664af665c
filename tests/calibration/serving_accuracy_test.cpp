#include <algorithm>

#include "racktwin/calibration/benchmark_result.hpp"
#include "racktwin/calibration/engine_fit.hpp"
#include "racktwin/calibration/serving_scores.hpp"
#include "racktwin/io/files.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::kSanitized;

std::vector<MeasuredRun> runs_of(const std::string& rows) {
  const testing::ScratchFolder folder;
  const std::string header = "model,decode_gpus,isl,osl,length_ratio,concurrency,requests,tpot_ms\n";
  return read_measured_runs(folder.write("runs.csv", header + rows), "hgx-b200", "vllm");
}

double share_within(const ScoredRuns& all, Metric metric, Software software = Software::cuda) {
  IntervalsByKind intervals;
  for (std::size_t kind = 0; kind < intervals.size(); ++kind)
    intervals[kind] = stored_intervals(false, software, static_cast<RunKind>(kind));
  return 1.0 * all.count_within(intervals, metric) / all.summary(metric).rows;
}

// The stored timing was fitted to these rows, so this guards it; racktwin-fit-engines measures it.
TEST(ServingAccuracy, StoredTimingKeepsItsCeilingsAndCoverage) {
  SKIP_WITHOUT_SHARED_DATA();
  std::vector<MeasuredRun> runs =
      read_measured_runs(testing::shared_path("measurements/serving.csv"), "", "");
  add_measurements(runs, testing::shared_path("measurements/serving_tails.csv"));
  int seen = 0;
  if (kSanitized)
    std::erase_if(
        runs, [&](const MeasuredRun& each) { return each.run.load.concurrency > 32 || seen++ % 13 != 0; });
  const ScoredRuns all = score_stored(std::move(runs));
  EXPECT_GE(all.coverage(), 0.99);
  EXPECT_LE(all.summary(kTpot).median, kSanitized ? 0.12 : 0.08);
  EXPECT_LE(all.summary(kTtft).median, kSanitized ? 0.30 : 0.22);
  if (kSanitized) return;
  EXPECT_LE(all.summary(kTpot).p90, 0.25);
  EXPECT_LE(all.summary(kOutput).median, 0.10);
  EXPECT_LE(all.summary(kTpotP99).median, 0.10);
  EXPECT_LE(all.summary(kTtftP99).median, 0.28);
  const ScoredRuns rack = all.on("gb200-nvl72");
  EXPECT_EQ(rack.coverage(), 1);
  EXPECT_LE(rack.summary(kTpot).median, 0.08);
  EXPECT_LE(rack.summary(kTtft).median, 0.22);
  EXPECT_LE(rack.summary(kOutput).median, 0.10);
  EXPECT_GE(rank_pairs(all).ordered, 0.93);
  for (const Metric metric : kMetrics) EXPECT_NEAR(share_within(all, metric), 0.83, 0.07);
}

TEST(ServingAccuracy, SoItDoesOnNewerModels) {
  SKIP_WITHOUT_SHARED_DATA();
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const ScoredRuns all =
      score_stored(read_measured_runs(testing::shared_path("measurements/serving_wide.csv"), "", ""));
  EXPECT_EQ(all.coverage(), 1);
  EXPECT_LE(all.summary(kTpot).median, 0.08);
  EXPECT_LE(all.summary(kOutput).median, 0.08);
  EXPECT_LE(all.of(RunKind::speculating).summary(kTpot).median, 0.10);
  EXPECT_LE(all.of(RunKind::compressed_attention).summary(kTpot).median, 0.15);
}

TEST(ServingAccuracy, SoDoesThatOfMi355x) {
  SKIP_WITHOUT_SHARED_DATA();
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const ScoredRuns all =
      score_stored(read_measured_runs(testing::shared_path("measurements/serving_mi355x.csv"), "", ""));
  EXPECT_EQ(all.coverage(), 1);
  EXPECT_LE(all.summary(kTpot).median, 0.12);
  EXPECT_LE(all.summary(kOutput).median, 0.12);
  EXPECT_NEAR(share_within(all, kTpot, Software::rocm), 0.83, 0.07);
}

TEST(EngineFit, EachPhasesAttentionRatioMovesOnlyThatPhase) {
  const ServingRun run = runs_of("llama-3.1-8b,1,65536,16,1,1,2,\n").front().run;
  const Metrics usual = try_predict(run);
  const auto growth = [&](double EngineTiming::* member, Metric metric) {
    EngineTiming timing = run.service->platform.engine.timing;
    timing.*member = 3;
    return try_predict(run, timing)[metric] / usual[metric];
  };
  EXPECT_GT(growth(&EngineTiming::prefill_attention_ratio, kTtft), 1.3);
  EXPECT_NEAR(growth(&EngineTiming::prefill_attention_ratio, kTpot), 1, 0.01);
  EXPECT_GT(growth(&EngineTiming::decode_attention_ratio, kTpot), 1.3);
  EXPECT_NEAR(growth(&EngineTiming::decode_attention_ratio, kTtft), 1, 0.01);
}

TEST(EngineFit, EachStageRewritesOnlyItsOwnPart) {
  const std::vector<MeasuredRun> runs = runs_of("llama-3.1-8b,1,128,16,1,1,2,40\n");
  const std::string stored = read_text_file(testing::source_path("data/engines/vllm.toml"));
  const std::size_t second_part = stored.find("[factors.cdna4]");
  EngineFit first(runs);
  first.improve(1);
  EXPECT_TRUE(first.rewritten("vllm", stored).ends_with(stored.substr(second_part)));
  EngineFit second(runs, [](const Engine& engine) { return engine.timing; });
  second.improve(1);
  EXPECT_TRUE(second.rewritten("vllm", stored).starts_with(stored.substr(0, second_part)));
}

TEST(ServingAccuracy, SummarisesErrors) {
  const ErrorSummary summary = summarise_errors({-0.4, -0.1, 0.0, -0.2, 0.8});
  EXPECT_DOUBLE_EQ(summary.median, 0.2);
  EXPECT_DOUBLE_EQ(summary.mean, 0.3);
  EXPECT_DOUBLE_EQ(summary.p90, 0.64);
  EXPECT_DOUBLE_EQ(summary.bias, -0.1);
}

TEST(EngineFit, SlopesAgreeWithSimulatingTheChange) {
  const ServingRun run = runs_of("llama-3.1-70b,4,1024,256,0.8,8,80,\n").front().run;
  const EngineTiming timing = run.service->platform.engine.timing;
  const Response response = respond(run, timing);
  for (const auto member : {&EngineTiming::dense_ratio, &EngineTiming::launch_gap_us}) {
    EngineTiming moved = timing;
    moved.*member += 0.3;
    const auto at = std::ranges::find(kEngineCoefficients, member, &Coefficient<EngineTiming>::member) -
                    kEngineCoefficients.begin();
    const double growth = try_predict(run, moved)[kTpot] / response.predicted[kTpot] - 1;
    EXPECT_NEAR(0.3 * response.slopes[at][kTpot], growth, 0.15 * growth);
  }
}

TEST(EngineFit, MovesNothingForOneModelAndIgnoresRunsLeftOut) {
  std::string rows;
  for (const char* model : {"llama-3.1-8b", "qwen3-32b"}) {
    for (int clients = 1; clients <= 3; ++clients)
      rows += fmt::format("{},1,128,16,1,{},6,40\n", model, clients);
  }
  std::vector<MeasuredRun> runs = runs_of(rows);
  LayerProblem problem{
      .layers = {{1, 1, 2, 2}}, .profiles = {{load_engine("vllm").timing, {0}}}, .error_costs = {1, 1, 1}};
  for (const MeasuredRun& each : runs) problem.runs.push_back({&each});
  update_responses(problem, LayerFactors(1));
  const TimingFactors unmoved(kEngineCoefficients.size(), 1);
  EXPECT_EQ(solve_layers(problem, [](std::size_t run) { return run < 3; }).front(), unmoved);
  const auto without_first = [&] {
    return solve_layers(problem, [](std::size_t run) { return run > 0; }).front();
  };
  const TimingFactors fitted = without_first();
  EXPECT_NE(fitted, unmoved);
  runs.front().measured[kTpot] = 1;
  EXPECT_EQ(without_first(), fitted);
}

TEST(EngineFit, DealsEqualKeysToOneFold) {
  const std::vector<int> folds = deal_folds({"a", "b", "a", "c"}, 3);
  EXPECT_EQ(folds[0], folds[2]);
  EXPECT_EQ(folds[0] + folds[1] + folds[3], 0 + 1 + 2);
}

TEST(BenchmarkResult, ReadsEachClientsOwnFile) {
  SKIP_WITHOUT_SHARED_DATA();
  struct Expected {
    const char* file;
    double ttft_ms, tpot_ms, output_tok_s;
    int input, concurrency;
  };
  for (const Expected& expected : {Expected{"vllm_bench_serve.json", 3400.16, 526.68, 147.27, 1024, 0},
                                   Expected{"sglang_bench_serving.jsonl", 33.84, 6.56, 977.43, 283, 8},
                                   Expected{"aiperf_profile_export.json", 36.46, 18.65, 100.65, 100, 2},
                                   Expected{"aiperf_profile_export.csv", 2343.22, 27.76, 2320.72, 550, 0},
                                   Expected{"guidellm_2025.json", 16.79, 4.94, 198.13, 257, 1}}) {
    SCOPED_TRACE(expected.file);
    const BenchmarkResult read =
        read_benchmark_results(testing::shared_path("samples/benchmark-results/") + expected.file)
            .value()
            .front();
    EXPECT_NEAR(read.ttft_ms, expected.ttft_ms, 0.01);
    EXPECT_NEAR(read.tpot_ms, expected.tpot_ms, 0.01);
    EXPECT_NEAR(read.output_tok_s, expected.output_tok_s, 0.01);
    EXPECT_EQ(read.load.input.mean(), expected.input);
    EXPECT_EQ(read.load.concurrency.value_or(0), expected.concurrency);
  }
  const auto rates =
      read_benchmark_results(testing::shared_path("samples/benchmark-results/guidellm_v2.json")).value();
  ASSERT_EQ(rates.size(), 2);
  EXPECT_EQ(rates.front().load.rate, PerSecond(2));
}

TEST(BenchmarkResult, ReadsSglangsServerAndRefusesOtherJson) {
  const testing::ScratchFolder folder;
  const BenchmarkResult read =
      read_benchmark_results(
          folder.write(
              "run.jsonl",
              R"({"completed": 4, "total_input_tokens": 400, "total_output_tokens": 40, "request_rate": Infinity, )"
              R"("server_info": {"version": "0.5.9", "tp_size": 8, "dp_size": 8, "ep_size": 8, "enable_dp_attention": true}})"))
          .value()
          .front();
  EXPECT_EQ(read.engine, "sglang@0.5.9");
  EXPECT_EQ(read.workers.value().pool, parse_pool("dep8"));
  EXPECT_EQ(read.load.concurrency, 4);
  EXPECT_TRUE(testing::refuses([&] { read_benchmark_results(folder.write("a.json", "[3]")); },
                               "no benchmark's results"));
  EXPECT_TRUE(testing::refuses(
      [&] { read_benchmark_results(folder.write("b.json", R"({"total_input_tokens": 0})")); }, "b.json:1"));
  EXPECT_FALSE(read_benchmark_results(folder.write("c.csv", "")).has_value());
}

TEST(BenchmarkResult, TakesNumbersAsTextAndLinesThatWerePasted) {
  const testing::ScratchFolder folder;
  const std::string path = folder.write(
      "runs.jsonl",
      "```json\n# Monday\n"
      R"({"completed": "10", "total_input_tokens": 1000, "total_output_tokens": 50, "request_rate": "2.5"})"
      "\n```");
  const BenchmarkResult result = read_benchmark_results(path).value().at(0);
  EXPECT_EQ(result.origin, path + ":3");
  EXPECT_EQ(result.load.input.most, 100);
  EXPECT_EQ(result.load.rate, PerSecond(2.5));
}

}  // namespace
}  // namespace racktwin
