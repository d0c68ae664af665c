#include "cli/shell.hpp"

namespace racktwin::testing {
namespace {

const std::string kAdapted = "estimate llama-3.1-8b --workers tp1 --isl 256 --osl 32:96 --concurrency 32 ";

double weights_of(const nlohmann::json& result) {
  return result["pools"][0]["memory_per_gpu"]["weight_bytes"];
}

// Of a step that only decodes. One with a short prompt waits for its launches, which hides other work.
double token_ms(const nlohmann::json& result) {
  return result["itl_ms"]["p50"];
}

TEST(Adapters, TakeTheMemoryThatPeftCounts) {
  // Rank 16 on all seven matrices of Llama 3.1 8B is 41,943,040 trainable parameters.
  EXPECT_EQ(weights_of(answer(kAdapted + "--lora-adapters 10")) - weights_of(answer(kAdapted)),
            10 * 2 * 41'943'040.0);
}

TEST(Adapters, AMixedBatchReadsEachOfThem) {
  const std::string even = kAdapted + "--max-lora-rank 256 --lora-skew 0 --max-loras 32 --lora-adapters ";
  const double none = token_ms(answer(kAdapted));
  const double one = token_ms(answer(even + "1"));
  EXPECT_GT(one, none);
  // 32 requests name 32 (1 - (31/32)^32) = 20.4 of 32 adapters, of 1.34 GB each, read at 8 TB/s at best.
  const double least_ms = 20.4 * 1.34 / 8;
  const double extra_ms = token_ms(answer(even + "32")) - none;
  EXPECT_GT(extra_ms, std::max(least_ms, one - none));
  EXPECT_LT(extra_ms, 3 * least_ms);
}

TEST(Adapters, MissAsOftenAsTheyAreNotHeld) {
  const std::string lone =
      "estimate llama-3.1-8b --workers tp1 --isl 64 --osl 4 --concurrency 1 --requests 4000 --lora-skew 0 "
      "--lora-adapters 40 --max-loras ";
  const auto few = answer(lone + "10");
  const auto all = answer(lone + "40");
  EXPECT_NEAR(few["adapter_loads_per_request"], 1 - 10.0 / 40, 0.03);
  EXPECT_EQ(all["adapter_loads_per_request"], 40.0 / 4000);
  EXPECT_GT(few["ttft_ms"]["mean"], all["ttft_ms"]["mean"]);
}

TEST(Adapters, FewSlotsHoldRequestsBack) {
  for (const std::string pools : {"--workers tp1", "--prefill tp1 --decode tp1"}) {
    const auto result = answer(
        "estimate llama-3.1-8b --isl 256 --osl 256 --concurrency 32 --requests 200 --lora-adapters 10000 "
        "--lora-skew 0 --max-loras 2 " +
        pools);
    EXPECT_EQ(result["bottleneck"], "adapter_slots");
    EXPECT_LT(result["running"], 2.1 * result["gpus"].get<int>());
  }
}

TEST(Adapters, ShareNoPrefixWithEachOther) {
  const std::string shared =
      "estimate llama-3.1-8b --workers tp1 --isl 1000 --prefix-tokens 900 --osl 4 --concurrency 1 --requests "
      "100 ";
  EXPECT_NEAR(answer(shared + "--lora-adapters 1")["prefix_hit_ratio"], 0.9 * 99 / 100, 0.01);
  EXPECT_LT(answer(shared + "--lora-adapters 100000 --lora-skew 0")["prefix_hit_ratio"], 0.02);
}

// Both trays serve until one fails. A request that went on without its drafts would take four times as long.
TEST(Drafts, ARetriedRequestStillGainsThem) {
  const std::string question =
      "estimate qwen3-8b --workers 8xtp1 --isl 64 --osl 4000 --concurrency 8 --requests 8 --spec-tokens 3 "
      "--spec-accept-length 4";
  const auto healthy = answer(question);
  const auto failed = answer(question + " --fail tray:0@1s");
  EXPECT_GT(failed["ttft_ms"]["mean"], healthy["ttft_ms"]["mean"]);
  EXPECT_NEAR(token_ms(failed) / token_ms(healthy), 1, 0.15);
}

TEST(Drafts, ASmallModelIsHeldWholeAndRunsForEachDraft) {
  const std::string target =
      "estimate qwen3-32b --workers tp1 --isl 256 --osl 256 --concurrency 1 --spec-accept-length 1 ";
  const std::string drafted = target + "--spec-draft-model qwen3-8b --spec-tokens ";
  const auto once = answer(drafted + "1");
  EXPECT_EQ(weights_of(once) - weights_of(answer(target)), answer("model qwen3-8b")["weight_bytes"]);
  const double alone =
      token_ms(answer("estimate qwen3-8b --workers tp1 --isl 256 --osl 256 --concurrency 1"));
  // Alone, each of its steps also has the scheduler's work.
  EXPECT_NEAR((token_ms(answer(drafted + "5")) - token_ms(once)) / 4, 0.9 * alone, 0.1 * alone);
  EXPECT_TRUE(exits(2, target + "--spec-tokens 1 --spec-draft-model llama-3.1-8b", "same vocabulary"));
  EXPECT_TRUE(contains(
      answer("estimate qwen3-32b --workers tp1 --isl 8 --osl 8 --concurrency 1 --spec-draft-model qwen3-8b")
          ["assumptions"]
              .dump(),
      "no effect"));
}

TEST(Drafts, AreExportedByTheirKindAndAdaptersByTheirSlots) {
  const ScratchFolder folder;
  answer(
      "estimate qwen3-32b --engine vllm --workers tp1 --isl 256 --osl 64 --concurrency 4 --spec-tokens 2 "
      "--spec-draft-model qwen3-0.6b --lora-adapters 12 --export " +
      folder.path() + "/out");
  const std::string script = read_text_file(folder.path() + "/out/worker.sh");
  EXPECT_TRUE(contains(script, R"("method":"draft_model")"));
  EXPECT_TRUE(contains(script, R"("model":"Qwen/Qwen3-0.6B")"));
  EXPECT_TRUE(contains(script, "--max-loras 12"));
}

TEST(Drafts, AndAdaptersAreReadBackFromTheirExport) {
  const std::string load = " --isl 256 --osl 64 --concurrency 16 --requests 64 ";
  const std::string adapters = "--lora-adapters 40 --max-loras 6 --max-lora-rank 64";
  const std::string drafts = "--spec-tokens 2 --spec-draft-model qwen3-0.6b";
  for (const std::string& extra :
       {"vllm " + adapters, "sglang " + adapters, "vllm " + drafts, "sglang " + drafts, "trtllm " + drafts}) {
    const ScratchFolder folder;
    const std::string out = folder.path() + "/out";
    const auto asked =
        answer(fmt::format("estimate qwen3-32b --workers tp1 --engine {}{}--export {}", extra, load, out));
    const auto read = answer(fmt::format("estimate{}--launch {}", load, out));
    EXPECT_EQ(weights_of(read), weights_of(asked)) << extra;
    EXPECT_EQ(read["adapter_loads_per_request"], asked["adapter_loads_per_request"]) << extra;
    EXPECT_EQ(read["tpot_ms"], asked["tpot_ms"]) << extra;
  }
}

TEST(Drafts, OfALaunchsWholeModelAreNeverPricedAsAHead) {
  const std::string launch =
      "estimate --isl 64 --osl 8 --concurrency 1 --launch 'sglang serve Qwen/Qwen3-32B "
      "--speculative-algorithm STANDALONE --speculative-draft-model-path ";
  EXPECT_EQ(weights_of(answer(launch + "/models/Qwen3-8B'")), weights_of(answer(launch + "Qwen/Qwen3-8B'")));
  EXPECT_TRUE(exits(2, launch + "/models/ours'", "give --spec-draft-model"));
}

TEST(Adapters, OfALaunchAreThoseThatItLists) {
  const auto read = answer(
      "estimate --isl 64 --osl 8 --concurrency 1 --launch 'vllm serve Qwen/Qwen3-8B --enable-lora "
      "--lora-modules a=/a b=/b c=/c'");
  EXPECT_TRUE(contains(read.dump(), "one of 3 adapters"));
}

}  // namespace
}  // namespace racktwin::testing
