// What engines logged as they started, asked as a user would ask.
#include "cli/shell.hpp"

namespace racktwin::testing {
namespace {

constexpr double kBytesInGib = 1 << 30;
constexpr const char* kShortLoad = " --isl 1024 --osl 128 --concurrency 4";
constexpr const char* kProOnHopper =
    "estimate deepseek-v4-pro --engine sglang --system hgx-h200 --workers tp8 --isl 8192 --osl 1024 "
    "--concurrency 1";

nlohmann::json estimated(const std::string& arguments) {
  const Outcome outcome = racktwin(arguments + " --json");
  EXPECT_TRUE(contains(outcome.out, "pools")) << outcome.err;
  return outcome.json();
}

double held(const nlohmann::json& result, const char* key) {
  return result["pools"][0]["memory_per_gpu"][key].get<double>();
}

TEST(StartUpMemory, AFractionThatIsTooSmallIsRefusedWithTheLeastThatStarts) {
  const std::string question = std::string(kProOnHopper) + " --gpu-memory-utilization ";
  const Outcome refused = racktwin(question + "0.88");
  ASSERT_EQ(refused.status, 3);
  const std::string lead = "--gpu-memory-utilization that starts is ";
  ASSERT_TRUE(contains(refused.err, lead));
  const double least = std::stod(refused.err.substr(refused.err.find(lead) + lead.size()));
  EXPECT_NEAR(least, 0.9113, 0.005);  // InferenceX#2128
  EXPECT_TRUE(contains(racktwin(fmt::format("{}{}", question, least)).out, "TTFT"));
  EXPECT_EQ(racktwin(fmt::format("{}{:.3f}", question, least - 0.001)).status, 3);
}

TEST(StartUpMemory, AFractionThatIsLeftOpenIsRaisedUnlessALaunchRunsWithIt) {
  EXPECT_TRUE(
      contains(estimated(kProOnHopper)["assumptions"].dump(), "--gpu-memory-utilization is raised to 0.95"));
  EXPECT_TRUE(
      exits(3,
            "estimate --launch 'python -m sglang.launch_server --model-path deepseek-ai/DeepSeek-V4-Pro "
            "--tp 8' --system hgx-h200" +
                std::string(kShortLoad),
            "does not fit"));
}

TEST(StartUpMemory, VllmsOldSamplerLeftLittleForTheCache) {
  const std::string question =
      "estimate gpt-oss-120b --system hgx-h100 --workers tp1 --kv-cache-dtype bf16 --max-model-len 8192 "
      "--gpu-memory-utilization 0.95 --max-step-tokens-per-rank 1024" +
      std::string(kShortLoad);
  EXPECT_NEAR(held(estimated(question + " --engine vllm@0.11"), "cache_bytes") / kBytesInGib, 1.71,
              0.3);  // vllm#27508
}

TEST(StartUpMemory, VllmStatesItsCacheInRequestsOfTheContextLimit) {
  const nlohmann::json result = estimated(
      "estimate deepseek-v4-flash --engine vllm@0.25 --system hgx-b200 --workers tep8 --kv-cache-dtype fp8 "
      "--gpu-memory-utilization 0.95 --max-step-tokens-per-rank 8192 --max-batch-per-worker 256" +
      std::string(kShortLoad));
  // vllm#51454
  EXPECT_NEAR(result["pools"][0]["cache_tokens_per_worker"].get<double>() / (20.43 * (1 << 20)), 1, 0.05);
}

TEST(StartUpMemory, AnFp32CheckpointIsNarrowedUnlessItIsAskedFor) {
  const ScratchFolder folder;
  const std::string config = folder.write("config.json", R"({"model_type": "llama", "torch_dtype": "float32",
    "hidden_size": 256, "vocab_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4,
    "intermediate_size": 512, "max_position_embeddings": 4096})");
  const double parameters = 2 * 512 * 256 + 2 * (4 * 256 * 256 + 3 * 256 * 512) + 5 * 256;
  const std::string question = "estimate " + config + " --engine vllm --workers tp1" + kShortLoad;
  EXPECT_EQ(held(estimated(question), "weight_bytes"), 2 * parameters);
  const nlohmann::json wide = estimated(question + " --precision fp32");
  EXPECT_EQ(held(wide, "weight_bytes"), 4 * parameters);
  EXPECT_EQ(wide["kv_cache_dtype"], "fp32");
}

TEST(StartUpMemory, AProfilesOwnRuntimeReplacesTheModelledOne) {
  const ScratchFolder folder;
  const std::string engine = folder.write("engine.toml", "base = \"vllm\"\ncache.runtime = \"5GiB\"\n");
  const nlohmann::json result = estimated("estimate qwen3-8b --workers tp2 --engine " + engine + kShortLoad);
  EXPECT_EQ(held(result, "runtime_bytes"), 5 * kBytesInGib);
}

}  // namespace
}  // namespace racktwin::testing
