#include "cli/shell.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin::testing {
namespace {

const std::string kAgents = " llama-3.1-8b --workload coding-agent --engine vllm --precision fp8 ";

TEST(Agents, EachTierMovesTheCliffOut) {
  if (kSanitized) GTEST_SKIP() << "a search";
  const nlohmann::json plans =
      answer("plan" + kAgents + "--gpus 2 --ttft 3s --tpot 40ms --max-pp 1")["results"][0];
  EXPECT_GT(plans["best"]["open_sessions"], 50);
  EXPECT_TRUE(plans["recovers_from_cold"].is_boolean());
  const nlohmann::json& hbm = plans["cliff"].front()["points"];
  const nlohmann::json& all = plans["cliff"].back()["points"];
  const std::size_t last = hbm.size() - 1;
  EXPECT_GT(hbm[last]["mean_ttft_ms"], 5 * hbm[0]["mean_ttft_ms"].get<double>());
  EXPECT_GT(all[last]["prefix_hit_ratio"], hbm[last]["prefix_hit_ratio"]);
}

TEST(Agents, AnSsdIsPaidFor) {
  const nlohmann::json result =
      answer("estimate" + kAgents + "--workers 2xtp1 --sessions 4 --requests 20 --cache-tiers ssd:3.65TB");
  // $10 a terabyte for a month of 730 hours.
  EXPECT_NEAR(result["cache_usd_per_hour"], 2 * 3.65 * 10 / 730, 1e-4);
  // The tray is paid for whole.
  EXPECT_NEAR(result["usd_per_hour"], 4 * result["usd_per_gpu_hour"].get<double>() + 0.1, 1e-3);
}

TEST(Agents, ATracesSessionsKeepWhatTheyShare) {
  const ScratchFolder folder;
  std::string rows;
  for (int session = 0; session < 50; ++session) {
    for (const int turn : {0, 1})
      rows += fmt::format(
          R"({{"session":{0},"time_s":{1},"think_s":1,"isl":{2},"osl":1,"hash_ids":[1,2,3,{3}{4}]}})"
          "\n",
          session, session + turn, 256 + 64 * turn, 100 + session,
          turn == 0 ? "" : fmt::format(",{}", 200 + session));
  }
  const std::string trace =
      " --sessions 4 --workers tp1 --block-size 64 --trace " + folder.write("trace.jsonl", rows);
  // Three blocks of a first prompt's four, and four of a second's five.
  EXPECT_NEAR(answer("estimate llama-3.1-8b" + trace)["prefix_hit_ratio"], 7.0 / 9, 0.02);
  EXPECT_TRUE(exits(2, "estimate llama-3.1-8b --max-model-len 100" + trace, "every request"));
}

TEST(Agents, ARouterThatNoExportStartsIsRefused) {
  const ScratchFolder folder;
  EXPECT_TRUE(exits(3,
                    "estimate" + kAgents + "--workers 2xtp1 --sessions 4 --router session --export " +
                        folder.path() + "/out",
                    "--router cache-aware"));
}

TEST(Agents, ARouterIsExportedInAnySpelling) {
  const ScratchFolder folder;
  const std::string out = folder.path() + "/out";
  answer("estimate" + kAgents +
         "--workers 2xtp1 --sessions 4 --engine sglang --router Cache_Aware --export " + out);
  EXPECT_TRUE(contains(read_text_file(out + "/job.sbatch"), "--policy cache_aware"));
}

TEST(Agents, PublishedReplaysAreScored) {
  SKIP_WITHOUT_SHARED_DATA();
  if (kSanitized) GTEST_SKIP() << "119 long runs";
  const nlohmann::json table = answer("validate " + shared_path("measurements/agentic.csv"))["tables"][0];
  EXPECT_EQ(table["all"]["answered"], 119);
  EXPECT_LT(table["all"]["errors"]["tpot_ms"]["median_ratio"], 0.2);
  EXPECT_LT(table["all"]["errors"]["output_tok_s_per_gpu"]["median_ratio"], 0.2);
  EXPECT_LT(table["cache"]["median_hit_error_ratio"], 0.1);
  EXPECT_GE(table["cache"]["on_right_side"], 108);
}

}  // namespace
}  // namespace racktwin::testing
