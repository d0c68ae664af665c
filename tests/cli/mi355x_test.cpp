// A system that is not NVIDIA's, asked about as a user would.
#include "cli/shell.hpp"

namespace racktwin::testing {
namespace {

constexpr const char* kOnMi355x = " --system mi355x --isl 1000:1024 --osl 16 --concurrency 2";

nlohmann::json on_mi355x(const std::string& arguments) {
  return racktwin("estimate " + arguments + kOnMi355x + " --json").json();
}

TEST(Mi355x, TakesAnEngineAndAFormatThatRunThere) {
  for (const char* precision : {"fastest", "fp4"}) {
    const nlohmann::json result =
        on_mi355x(fmt::format("llama-3.3-70b --workers tp2 --precision {}", precision));
    EXPECT_EQ(result["engine"], "vllm");
    EXPECT_EQ(result["precision"], "mxfp4");
    EXPECT_EQ(result["starts"], true);
  }
  EXPECT_EQ(on_mi355x("llama-3.3-70b --workers tp2 --engine trtllm")["starts"], false);
  EXPECT_EQ(on_mi355x("llama-3.3-70b --workers tp2 --precision nvfp4")["starts"], nullptr);
}

TEST(Mi355x, ClaimsNeitherNvidiasRulesNorItsEvidence) {
  // DeepEP refuses the first width, and the second has run on NVIDIA's racks.
  for (const char* layout : {"dep12", "dep16"}) {
    const nlohmann::json result = on_mi355x(fmt::format("deepseek-r1 --engine sglang --workers {}", layout));
    EXPECT_EQ(result["starts"], nullptr) << layout;
    EXPECT_EQ(result["evidence"], "untried") << layout;
  }
}

TEST(Mi355x, RefusesInOneLineWhatIsKnownOnlyOfCuda) {
  const ScratchFolder folder;
  const std::string exported = fmt::format("{} --export {}/out", kOnMi355x, folder.path());
  EXPECT_TRUE(exits(2, "estimate llama-3.1-8b --workers tp1" + exported, "ROCm"));
  EXPECT_TRUE(exits(2, "plan llama-3.1-8b" + exported, "ROCm"));
  EXPECT_TRUE(
      exits(2, "train llama-3.1-8b --system mi355x --gpus 8 --global-batch 64 --seq-len 4096", "ROCm"));
  EXPECT_TRUE(exits(2, "collective all_reduce --system mi355x --fail link:1.2", "no switch"));
}

// As vLLM reported them in SemiAnalysis's runs of coding agents.
TEST(Mi355x, HoldsTheCachesThatEnginesReported) {
  for (const auto& [worker, tokens] : std::vector<std::pair<std::string, double>>{
           {"minimax-m2.5 --workers tp1 --gpu-memory-utilization 0.95", 480'800},
           {"minimax-m2.5 --workers tp2 --gpu-memory-utilization 0.95", 2'724'224},
           {"minimax-m2.5 --precision mxfp4 --workers tp1 --gpu-memory-utilization 0.95", 1'290'336},
           {"kimi-k2.5 --precision mxfp4 --workers tp4 --gpu-memory-utilization 0.9", 3'654'257},
           {"moonshotai/Kimi-K2.7-Code --precision mxfp4 --workers tp4 --gpu-memory-utilization 0.9 "
            "--kv-cache-dtype bf16",
            1'854'891}}) {
    const nlohmann::json result =
        on_mi355x(worker + " --engine vllm@0.22.0 --max-step-tokens-per-rank 8192 --max-batch-per-worker 32");
    EXPECT_NEAR(result["pools"][0]["cache_tokens_per_worker"].get<double>() / tokens, 1, 0.05) << worker;
  }
}

}  // namespace
}  // namespace racktwin::testing
