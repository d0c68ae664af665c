#include "cli/shell.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::testing {
namespace {

const std::string kSeeing = "qwen3.5-35b-a3b --osl 32 ";
// Patches of 16 pixels, merged two by two: 32 x 24 tokens, and a mark at each end.
constexpr int kImageTokens = 32 * 24;

double first_token_ms(const nlohmann::json& result) {
  return result["ttft_ms"]["mean"];
}

TEST(Images, AddTheirTokensToThePromptAndTheTowersTimeToThat) {
  const std::string alone = "estimate " + kSeeing + "--workers tp1 --concurrency 1 ";
  const auto seen = answer(alone + "--isl 100 --images 4 --image-size 1024x768");
  const double tokens = seen["image_tokens"];
  EXPECT_NEAR(tokens, 4 * kImageTokens, 4 * 2);
  const auto read = answer(alone + fmt::format("--isl {}", 100 + tokens));
  EXPECT_EQ(read["image_tokens"], 0);
  EXPECT_EQ(seen["tpot_ms"], read["tpot_ms"]);
  EXPECT_TRUE(seen["extrapolated"]);
  // Two operations for each of the blocks' 411M weights and each patch, at the peak of 2.5 PFLOP/s.
  const double least_ms = 2 * 411e6 * 4 * 4 * kImageTokens / 2.5e12;
  EXPECT_GT(first_token_ms(seen) - first_token_ms(read), least_ms);
  EXPECT_LT(first_token_ms(seen) - first_token_ms(read), 10 * least_ms);
}

TEST(Images, CountAgainstTheContextAndNeedATower) {
  const std::string load = " --workers tp1 --isl 100 --concurrency 1 ";
  EXPECT_TRUE(exits(2, "estimate " + kSeeing + load + "--images 2 --max-model-len 1024", "tokens of images"));
  EXPECT_TRUE(exits(2, "estimate qwen3-8b --osl 8" + load + "--images 1", "no vision tower"));
  EXPECT_TRUE(exits(2, "estimate qwen3-8b --osl 8" + load + "--encode tp1", "no vision tower"));
  for (const std::string flag :
       {"--image-size 1024", "--image-size 0x5", "--video 30", "--fps 2", "--images -1", "--encode dep2"})
    EXPECT_TRUE(
        exits(2, fmt::format("estimate {}{}{}", kSeeing, load, flag), flag.substr(0, flag.find(' '))));
}

TEST(Images, TheTowerIsInMemoryWithoutThem) {
  // The checkpoint has 108,641,793,536 parameters of two bytes, on two GPUs.
  const auto result = answer(
      "estimate llama-4-scout --engine vllm --system hgx-h200 --workers tp2 --max-model-len 8192 --isl 1024 "
      "--osl 128 --concurrency 4");
  const double weights = result["pools"][0]["memory_per_gpu"]["weight_bytes"];
  EXPECT_GE(weights, 108.64e9);
  EXPECT_LT(weights, 108.9e9);
}

TEST(Images, EncodersTakeTheTowerOffTheWorkers) {
  const std::string load = "estimate " + kSeeing + "--isl 100 --request-rate 4/s ";
  for (const std::string pools : {"--workers tp2", "--prefill tp1 --decode tp1"}) {
    const auto together = answer(load + pools + " --images 8");
    const auto apart = answer(load + pools + " --images 8 --encode 2xtp1");
    const auto& encoders = apart["pools"].back();
    EXPECT_EQ(encoders["role"], "encode");
    EXPECT_EQ(apart["gpus"], 4);
    EXPECT_EQ(apart["evidence"], "untried");
    EXPECT_GT(encoders["busy_ratio"], 0.01);
    EXPECT_LT(apart["pools"][0]["prefill_step"]["time_ms"], together["pools"][0]["prefill_step"]["time_ms"]);
    EXPECT_EQ(answer(load + pools + " --encode tp1")["pools"].back()["busy_ratio"], 0);
  }
}

TEST(Images, ATracesColumnCountsThem) {
  const ScratchFolder folder;
  const std::string trace = folder.path() + "/images.csv";
  write_file(trace,
             "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\n2025-03-01T08:00:00Z,0,500,20\n"
             "2025-03-01T08:00:01Z,1,40,30\n2025-03-01T08:00:02Z,5,0,10\n2025-03-01T08:00:03Z,,70,10\n");
  const double one = answer("estimate " + kSeeing +
                            "--workers tp1 --isl 9 --concurrency 1 --image-size 512x512")["image_tokens"];
  const std::string replay = "replay qwen3.5-35b-a3b " + trace + " --workers tp1 --image-size 512x512 ";
  EXPECT_EQ(answer(replay)["image_tokens"], one * 6 / 4);
  EXPECT_EQ(answer(replay + "--images 1 --encode tp1")["image_tokens"], one * 10 / 4);
  // The encoder's tray fails and comes back.
  EXPECT_EQ(answer(replay + "--encode tp4 --gpus 12 --fail tray:1@1.001s+1s")["unserved"], 0);
  const auto blind = answer("replay qwen3-8b " + trace + " --workers tp1");
  EXPECT_EQ(blind["image_tokens"], 0);
  EXPECT_TRUE(contains(blind["assumptions"].dump(), "'NumImages' is left out"));
}

TEST(Images, APlanIsWhatItsOwnCommandGives) {
  const auto plans = answer("plan " + kSeeing +
                            "--isl 64 --images 4 --request-rate 30/s --ttft 1s --tpot 10ms --all-layouts");
  const auto& best = plans["results"][0]["best"];
  const auto again = answer(join(best["argv"].get<std::vector<std::string>>(), " "));
  EXPECT_GT(best["image_tokens"], 4 * kImageTokens - 1);
  EXPECT_EQ(again["ttft_ms"], best["ttft_ms"]);
  EXPECT_TRUE(again["meets_targets"]);
}

TEST(Images, LongPrefillsAreBoundByComputeThoughDecodeReads) {
  const std::string question = "estimate qwen3-32b --workers tp1 --concurrency 4 --isl 8000 --osl ";
  EXPECT_EQ(answer(question + "32")["bottleneck"], "compute");
  EXPECT_EQ(answer(question + "2000")["bottleneck"], "memory_bandwidth");
  EXPECT_TRUE(exits(2, question + "32 --encode-max-batch-per-worker 2", "add --encode"));
}

}  // namespace
}  // namespace racktwin::testing
