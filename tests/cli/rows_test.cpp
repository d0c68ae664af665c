#include "cli/shell.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {
namespace {

// A row of serving.csv as a user would type it, by the meanings in the measurements' own README.
std::string typed_flags(const TableReader& row) {
  const auto number = [&](const std::string& column) { return row.has(column) ? row.number(column) : 1; };
  std::string flags =
      fmt::format("estimate {} --system {} --engine '{}{}'", row.text("model"), row.text("system"),
                  row.text("engine"), row.has("engine_version") ? "@" + row.text("engine_version") : "");
  for (const char* length : {"isl", "osl"})
    flags += fmt::format(" --{} {}:{}", length, std::lround(number(length) * number("length_ratio")),
                         number(length));
  const bool is_split = row.text("mode") == "disagg";
  for (const std::string pool : {"prefill", "decode"}) {
    if (!is_split && pool == "prefill") continue;
    flags += fmt::format(" --{} {}xtp={},dp={},ep={},pp={}", is_split ? pool : "workers",
                         number(pool + "_workers"), number(pool + "_attn_tp"), number(pool + "_attn_dp"),
                         number(pool + "_moe_ep"), number(pool + "_pp"));
  }
  for (const auto& [column, flag] : {std::pair("precision", "precision"),
                                     {"concurrency", "concurrency"},
                                     {"spec_tokens", "spec-tokens"},
                                     {"spec_accept", "spec-accept-length"},
                                     {"decode_max_batch", "decode-max-batch-per-worker"},
                                     {"prefill_max_tokens", "prefill-max-step-tokens-per-rank"}}) {
    if (row.has(column)) flags += fmt::format(" --{} {}", flag, row.text(column));
  }
  if (row.has("request_rate") && row.text("request_rate") != "inf")
    flags += fmt::format(" --request-rate {}/s", number("request_rate"));
  return flags + fmt::format(" --json --requests {}",
                             row.has("requests") ? number("requests") : 10 * number("concurrency"));
}

void expect_same(const nlohmann::json& of_row, const nlohmann::json& of_flags, const char* statistic) {
  const auto ratio = [](const nlohmann::json& a, const nlohmann::json& b) {
    return a.get<double>() / b.get<double>();
  };
  // A table gives six digits.
  EXPECT_NEAR(ratio(of_row["predicted_ttft_ms"], of_flags["ttft_ms"][statistic]), 1, 1e-5);
  EXPECT_NEAR(ratio(of_row["predicted_tpot_ms"], of_flags["tpot_ms"][statistic]), 1, 1e-5);
  EXPECT_NEAR(ratio(of_row["predicted_output_tok_s_per_gpu"], of_flags["output_tok_s_per_gpu"]), 1, 1e-5);
}

// RACKTWIN_EVERY_ROW=1 takes them all, which needs some minutes.
TEST(Rows, AMeasuredRunTypedAsFlagsGivesTheTablesAnswer) {
  SKIP_WITHOUT_SHARED_DATA();
  const double share =
      std::getenv("RACKTWIN_EVERY_ROW") != nullptr ? 1 : (testing::kSanitized ? 0.004 : 0.05);
  Random random(1, "rows");
  TableReader row(testing::shared_path("measurements/serving.csv"), {"model", "isl"});
  std::string table = csv_line(row.header());
  std::vector<std::string> commands;
  while (row.next()) {
    if (random.uniform() >= share || (testing::kSanitized && row.number("concurrency") > 64)) continue;
    table += csv_line(row.cells());
    commands.push_back(typed_flags(row));
  }
  const testing::ScratchFolder folder;
  const nlohmann::json answers =
      testing::racktwin("estimate --json --table " + folder.write("rows.csv", table)).json()["rows"];
  ASSERT_EQ(answers.size(), commands.size());
  for (std::size_t at = 0; at < commands.size(); ++at) {
    SCOPED_TRACE(commands[at]);
    expect_same(answers[at], testing::racktwin(commands[at]).json(),
                answers[at]["statistic"] == "median" ? "p50" : "mean");
  }
}

TEST(Rows, AColumnIsTheOptionOfItsName) {
  const testing::ScratchFolder folder;
  const std::string path = folder.write(
      "rows.csv",
      "Model;workers;isl;osl;concurrency;requests;Power Cap;gpu_memory_utilization;router;workload;gpus\n"
      "qwen3-8b;2xtp1;2.000;20:40;8;24;700W;0,5;round-robin;my label;2\n");
  expect_same(testing::racktwin("estimate --json --table " + path).json()["rows"][0],
              testing::racktwin("estimate qwen3-8b --workers 2xtp1 --isl 2000 --osl 20:40 --concurrency 8 "
                                "--requests 24 --power-cap 700W "
                                "--gpu-memory-utilization 0.5 --router round-robin --json")
                  .json(),
              "mean");
}

bool assumes(const nlohmann::json& answer, std::string_view words) {
  return testing::contains(answer["assumptions"].dump(), words);
}

// Each step with a prompt has a high fixed cost here, so one prompt a step would leave a third of the output.
TEST(Tuning, CostsLittleOfTheEnginesOwnOutput) {
  for (const int clients : {16, 128, 512}) {
    const auto output = [&](const char* limits) {
      return testing::racktwin(fmt::format("estimate gpt-oss-120b --workers tp2 --isl 1024 --osl 256 "
                                           "--concurrency {} --requests {} --json {}",
                                           clients, 4 * clients, limits))
          .json()["output_tok_s"]
          .get<double>();
    };
    EXPECT_GT(output("") / output("--max-step-tokens-per-rank 8192 --enable-chunked-prefill"), 0.7)
        << clients;
  }
}

TEST(Tuning, IsShownExportedAndReplacedByWhatIsGiven) {
  const testing::ScratchFolder folder;
  const std::string lockstep =
      "estimate qwen3-32b --engine vllm --system hgx-h100 --workers 2xtp2 --isl 2000 --osl 200 --concurrency "
      "32 --requests 64 "
      "--json";
  const nlohmann::json tuned = testing::racktwin(lockstep + " --export " + folder.path()).json();
  EXPECT_EQ(tuned["pools"][0]["max_step_tokens_per_rank"], 2000 + 32 / 2);
  EXPECT_TRUE(assumes(tuned, "the step budget is 2,016"));
  EXPECT_TRUE(
      testing::contains(read_text_file(folder.path() + "/worker.sh"), "--max-num-batched-tokens 2016"));
  EXPECT_FALSE(
      assumes(testing::racktwin(lockstep + " --max-step-tokens-per-rank 4096").json(), "step budget"));

  const nlohmann::json hopper =
      testing::racktwin(
          "estimate deepseek-r1 --system hgx-h200 --engine sglang --workers tp8 --isl 64 --osl 8 "
          "--concurrency 100 --requests 100 --spec-tokens 1 --json")
          .json();
  EXPECT_EQ(hopper["kv_cache_dtype"], "bf16");
  EXPECT_EQ(hopper["pools"][0]["max_batch_per_worker"], 100);
  EXPECT_TRUE(assumes(hopper, "the cache is in bf16") && assumes(hopper, "raised to 100"));
}

TEST(Tuning, LeavesOpenArrivalsAloneAndKeepsChunking) {
  const testing::ScratchFolder folder;
  const std::string start =
      "estimate llama-3.1-8b --workers tp1 --isl 2000 --osl 200 --concurrency 16 --requests 32 --json ";
  EXPECT_EQ(testing::racktwin(start + "--request-rate 30/s").json()["pools"][0]["max_step_tokens_per_rank"],
            8192);
  EXPECT_LT(
      testing::racktwin(start + "--export " + folder.path()).json()["pools"][0]["max_step_tokens_per_rank"],
      8192);
  EXPECT_TRUE(
      testing::contains(read_text_file(folder.path() + "/worker.yaml"), "enable_chunked_prefill: true"));
}

// The engines' defaults are those of reference/engines.md.
TEST(Tuning, LeavesARealLaunchAsItRuns) {
  const auto pool_of = [](const std::string& launch) {
    const nlohmann::json read =
        testing::racktwin("estimate --isl 2000 --osl 8 --concurrency 64 --requests 64 --json --launch '" +
                          launch + "'")
            .json();
    const nlohmann::json again =
        testing::racktwin(join(read["launch"]["argv"].get<std::vector<std::string>>(), " ") + " --json")
            .json();
    EXPECT_EQ(read["ttft_ms"], again["ttft_ms"]);
    return read["pools"][0];
  };
  EXPECT_EQ(pool_of("vllm serve Qwen/Qwen3-8B")["max_step_tokens_per_rank"], 16'384);
  EXPECT_EQ(
      pool_of("python3 -m sglang.launch_server --model-path Qwen/Qwen3-8B --speculative-algorithm EAGLE "
              "--speculative-num-steps 2 --speculative-eagle-topk 1 --speculative-num-draft-tokens 3")
          ["max_batch_per_worker"],
      48);
}

}  // namespace

}  // namespace racktwin
