#include "racktwin/calibration/calibrate.hpp"
#include "racktwin/calibration/validate.hpp"
#include "racktwin/commands/estimate.hpp"
#include "racktwin/io/files.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

const std::string kHeader =
    "model,engine,decode_gpus,isl,osl,length_ratio,concurrency,requests,tpot_ms,ttft_ms\n";

std::string row_for(int clients) {
  return fmt::format("llama-3.1-8b,vllm,1,256,32,0.8,{},{}", clients, 3 * clients);
}

// A table of what racktwin itself predicts under this engine, times `scale`.
std::string simulated_table(const testing::ScratchFolder& folder, int rows, const std::string& engine,
                            double scale = 1) {
  std::string questions = kHeader;
  for (int clients = 1; clients <= rows; ++clients) questions += row_for(clients) + ",,\n";
  const std::vector<MeasuredRun> runs =
      read_measured_runs(folder.write("questions.csv", questions), kDefaultSystem, engine);
  std::string table = kHeader;
  for (const MeasuredRun& each : runs) {
    const Metrics metrics = try_predict(each.run);
    table += fmt::format("{},{},{}\n", row_for(each.run.load.concurrency.value()), scale * metrics[kTpot],
                         scale * metrics[kTtft]);
  }
  return table;
}

TEST(Validate, ScoresAKnownErrorAndCountsUnansweredRows) {
  const testing::ScratchFolder folder;
  const std::string text =
      simulated_table(folder, 3, "vllm", 1.25) + "llama-3.1-405b,vllm,1,256,32,1,16,16,5,5\n";
  const ScoredTable table = validate({.tables = {folder.write("runs.csv", text)}}).tables.front();
  EXPECT_EQ(table.kind, "serving");
  EXPECT_EQ(table.all.coverage(), 0.75);
  EXPECT_NEAR(table.all.errors[kTpot].median, 0.2, 1e-4);
  EXPECT_NEAR(table.all.errors[kTtft].bias, -0.2, 1e-4);
  EXPECT_EQ(table.all.errors[kOutput].rows, 0);
  EXPECT_EQ(table.slices.back().value, "9-64 clients");
  EXPECT_EQ(table.slices.back().answered, 0);
  EXPECT_EQ(table.worst.size(), 6);
}

TEST(Validate, TellsTheKindOfATableByItsColumns) {
  const testing::ScratchFolder folder;
  const auto score = [&](const char* text) {
    return validate({.tables = {folder.write("table.csv", text)}}).tables.front();
  };
  // A bandwidth that nothing reaches: the predicted time is too long.
  const ScoredTable collectives = score("op;gpus;bytes;busbw_gbs\nall_reduce;8;1073741824;9000,5\n");
  EXPECT_EQ(collectives.kind, "collectives");
  EXPECT_GT(collectives.all.errors.front().bias, 5);
  EXPECT_EQ(score("model,gpus,global_batch,micro_batch,seq_len,tp,tokens_s_per_gpu\nllama-3.1-8b,8,64,1,4096,"
                  "2,20000\n")
                .kind,
            "training");
  EXPECT_TRUE(testing::refuses([&] { score("isl,op\n1,2\n"); }, "isl and osl"));
  EXPECT_TRUE(testing::refuses([&] { score("op,gpus,bytes\nall_reduce,8,8\n"); }, "time_us"));
}

TEST(Calibrate, LearnsASlowerHostAndWritesAProfile) {
  const testing::ScratchFolder folder;
  const std::string slow =
      folder.write("slow.toml", "base = \"vllm\"\n[timing]\nhost_step_us = 2000\nrequest_ms = 30\n");
  const std::string runs = folder.write("runs.csv", simulated_table(folder, 7, slow));
  const CalibrateResult result = calibrate({.files = {runs}, .out = folder.path() + "/own.toml"});
  const double before = result.calibration.before.summary(kTpot).median;
  EXPECT_GT(before, 0.2);
  EXPECT_LT(result.calibration.left_out.summary(kTpot).median, before / 4);
  EXPECT_LT(validate({.tables = {runs}, .engine = result.profile}).tables.front().all.errors[kTpot].median,
            before / 4);
}

TEST(Calibrate, RefusesRepeatsOfTooFewRuns) {
  const testing::ScratchFolder folder;
  const std::string runs = folder.write("runs.csv", simulated_table(folder, 2, "vllm", 2));
  const std::string out = folder.path() + "/own.toml";
  EXPECT_TRUE(
      testing::contains(calibrate({.files = {runs, runs, runs, runs}, .out = out}).refusal, "2 different"));
  EXPECT_FALSE(is_file(out));
}

// GPUStack's performance lab, qwen3-8b/h100-latency.md, on SGLang 0.5.3. It is not fitted to.
TEST(ServingAccuracy, AShortPromptOnASmallModelPaysNoLargeModelsOverheads) {
  const auto ask = [](const char* engine) {
    const testing::ScratchFolder folder;
    const std::string row = "qwen3-8b,,1,433,421,0.07,4,100,,\n";
    return try_predict(
        read_measured_runs(folder.write("run.csv", kHeader + row), "hgx-h100", engine).front().run);
  };
  const Metrics measured_on = ask("sglang@0.5.3");
  EXPECT_NEAR(measured_on[kTtft] / 27.7, 1, 0.2);
  EXPECT_NEAR(measured_on[kTpot] / 7.19, 1, 0.1);
  for (const char* engine : {"sglang", "sglang@0.5.8", "vllm", "trtllm", "trtllm@1.2"})
    EXPECT_NEAR(ask(engine)[kTtft] / 27.7, 1, 0.35) << engine;
}

TEST(Intervals, WidenBeyondWhatWasMeasured) {
  const auto ask = [](int input) {
    return estimate(
        {.setup = {.model = {"llama-3.1-8b"}, .deployment = Deployment::aggregated({parse_pool("tp1")})},
         .load = {.input = LengthRange{input, input}, .output = LengthRange{8, 8}, .concurrency = 2}});
  };
  const Interval near = ask(1024).intervals().tpot;
  const Interval far = ask(32'768).intervals().tpot;
  EXPECT_TRUE(near.low < 1 && near.high > 1);
  EXPECT_GT(far.high / far.low, near.high / near.low);
}

}  // namespace
}  // namespace racktwin
