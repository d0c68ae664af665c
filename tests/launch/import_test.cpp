#include "cli/shell.hpp"
#include "racktwin/commands/up.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/script.hpp"

namespace racktwin::testing {
namespace import_test {
namespace {

nlohmann::json answer(const std::string& arguments) {
  const Outcome outcome = racktwin(arguments + " --json");
  EXPECT_EQ(outcome.status, 0) << arguments << ": " << outcome.err;
  return outcome.json();
}

constexpr const char* kLoad = " --isl 256 --osl 16 --concurrency 2 --requests 4 ";

nlohmann::json launched(const std::string& text, const std::string& beside = "") {
  return answer("estimate --launch " + launch::shell_word(text) + kLoad + beside);
}

double tpot(const nlohmann::json& result) {
  return result["tpot_ms"]["mean"];
}

double cache_tokens(const nlohmann::json& result) {
  return result["pools"][0]["cache_tokens_per_worker"];
}

double weights(const nlohmann::json& result) {
  return result["pools"][0]["memory_per_gpu"]["weight_bytes"];
}

TEST(Import, PricesOffloadedWeightsAsOurOwnFlagDoes) {
  const double own = tpot(
      answer(std::string("estimate qwen3-14b --engine vllm --workers tp2 --offload-weights 5GiB") + kLoad));
  EXPECT_NEAR(tpot(launched("vllm serve Qwen/Qwen3-14B -tp 2 --cpu-offload-gb 5")), own, 0.02 * own);
  EXPECT_GT(own, 3 * tpot(launched("vllm serve Qwen/Qwen3-14B -tp 2")));
}

// A small model's kernels are far shorter than their launches.
TEST(Import, PricesStepsOutsideCudaGraphs) {
  for (const auto& [usual, eager] : std::vector<std::pair<std::string, const char*>>{
           {"vllm serve Qwen/Qwen3-0.6B", " --enforce-eager"},
           {"vllm serve Qwen/Qwen3-0.6B", R"( --compilation-config '{"cudagraph_mode": "NONE"}')"},
           {"sglang serve Qwen/Qwen3-0.6B", " --disable-cuda-graph"},
           {"sglang serve Qwen/Qwen3-0.6B", " --cuda-graph-max-bs 1"},
           {"model: Qwen/Qwen3-0.6B\nmax_batch_size: 8", "\ncuda_graph_config: null"}})
    EXPECT_GT(tpot(launched(usual + eager)), 1.5 * tpot(launched(usual))) << eager;
  EXPECT_EQ(tpot(launched("sglang serve Qwen/Qwen3-0.6B --cuda-graph-bs 1 2")),
            tpot(launched("sglang serve Qwen/Qwen3-0.6B")));
}

// Qwen3-30B-A3B has 4 KV heads, so 8 ranks hold each twice. A latent cache is whole on every rank.
TEST(Import, SizesTheCacheAsItsFlagsSay) {
  const auto gain = [](const std::string& text, const char* flag) {
    return cache_tokens(launched(text + flag)) / cache_tokens(launched(text));
  };
  EXPECT_NEAR(gain("vllm serve Qwen/Qwen3-30B-A3B -tp 8", " -dcp 2"), 2, 0.01);
  EXPECT_NEAR(gain("sglang serve deepseek-ai/DeepSeek-R1 --tp 8", " --dcp-size 4"), 4, 0.01);
  EXPECT_NEAR(cache_tokens(launched("sglang serve Qwen/Qwen3-8B --max-total-tokens 50000")), 50'000, 1);
  EXPECT_TRUE(exits(2, "estimate --launch 'vllm serve Qwen/Qwen3-8B -tp 2 -dcp 4'", "does not divide"));
}

TEST(Import, LoadsWeightsInTheFormatThatTheEngineWould) {
  EXPECT_NEAR(weights(launched("sglang serve Qwen/Qwen3-4B --dtype float")) /
                  weights(launched("sglang serve Qwen/Qwen3-4B --dtype half")),
              2, 0.01);
  const std::string narrow = "vllm serve deepseek-ai/DeepSeek-V4-Flash -tp 4 --kv-cache-dtype fp8";
  for (const char* flag : {" -q deepseek_v4_fp8", " -q fp8", " --dtype bfloat16"})
    EXPECT_EQ(weights(launched(narrow + flag)), weights(launched(narrow))) << flag;
  EXPECT_LT(weights(launched("vllm serve Qwen/Qwen3-14B -q fp8")),
            0.6 * weights(launched("vllm serve Qwen/Qwen3-14B")));
}

TEST(Import, TakesTheEnginesOwnDefaults) {
  const auto argv = [](const std::string& text, const std::string& beside = "") {
    return join(launched(text, beside)["launch"]["argv"].get<std::vector<std::string>>(), " ");
  };
  const std::string sparse = "sglang serve zai-org/GLM-5 --tp 16";
  EXPECT_TRUE(contains(argv(sparse), "--kv-cache-dtype fp8"));
  EXPECT_TRUE(contains(argv(sparse + " -q fp8", "--system hgx-h200"), "--kv-cache-dtype bf16"));
  EXPECT_TRUE(
      contains(argv("sglang serve deepseek-ai/DeepSeek-V4-Pro --tp 8"), "--max-batch-per-worker 256"));
  const std::string lanes = "sglang serve Qwen/Qwen3-30B-A3B --tp 2 --dp 2 --ep 2 --enable-dp-attention";
  EXPECT_TRUE(contains(argv(lanes), "--max-batch-per-worker 8192"));
  EXPECT_TRUE(contains(argv(lanes + " --max-total-tokens 50000"), "--max-batch-per-worker 4096"));
  EXPECT_TRUE(
      contains(argv(R"(vllm serve Qwen/Qwen3-8B -sc '{"model": "/d/eagle", "num_speculative_tokens": 2}')"),
               "--spec-tokens 2"));
}

TEST(Import, PricesACacheInCpuMemoryOnlyAtItsOwnSize) {
  const std::string text = "sglang serve Qwen/Qwen3-8B --enable-hierarchical-cache";
  EXPECT_TRUE(contains(launched(text + " --hicache-size 240")["launch"]["argv"].dump(), "hbm,cpu"));
  EXPECT_EQ(launched(text + " --hicache-size 20")["cache_bytes_per_gpu"]["cpu"], 20e9);
  EXPECT_TRUE(exits(2, "estimate --launch '" + text + "'", "cannot price --enable-hierarchical-cache"));
}

TEST(Import, FlagsBesideARecipeWin) {
  const std::string seed = read_text_file(source_path("fuzz/seeds/typed/launch-recipe"));
  const std::string start = "estimate qwen3-8b --launch " + launch::shell_word(seed.substr(seed.find('\n')));
  const nlohmann::json own = answer(start);
  EXPECT_EQ(own["load"]["isl"], "51:64");
  EXPECT_EQ(own["load"]["concurrency"], 8);
  EXPECT_EQ(own["load"]["request_rate_per_s"], 5);
  const nlohmann::json typed = answer(start + " --system hgx-b200" + kLoad);
  EXPECT_EQ(typed["system"], "hgx-b200");
  EXPECT_EQ(typed["load"]["isl"], "256");
  EXPECT_EQ(typed["load"]["concurrency"], 2);
  EXPECT_TRUE(typed["load"]["request_rate_per_s"].is_null());
}

TEST(Import, ReplayTakesALaunchWithOrWithoutAModel) {
  const std::string launch =
      " --launch 'vllm serve Qwen/Qwen3-8B -tp 2 --enable-lora' --ignore-unpriced enable-lora";
  const nlohmann::json read = answer("replay examples/trace.csv" + launch);
  EXPECT_EQ(read["launch"]["unpriced"][0], "--enable-lora");
  EXPECT_EQ(read["ttft_ms"],
            answer("replay qwen3-8b examples/trace.csv --engine vllm --workers tp2")["ttft_ms"]);
  EXPECT_EQ(read["ttft_ms"],
            answer(join(read["launch"]["argv"].get<std::vector<std::string>>(), " "))["ttft_ms"]);
  EXPECT_EQ(answer("replay qwen3-4b examples/trace.csv" + launch)["model"], "qwen3-4b");
  EXPECT_TRUE(exits(2, "replay" + launch, "TRACE is missing"));
}

TEST(Import, UpRunsALaunchAndSaysWhatItLeftOut) {
  UpRequest request;
  Schema schema;
  declare(schema, request);
  schema.read({{"--launch", "sglang serve Qwen/Qwen3-8B --tp 2 --dp 3 --enable-mixed-chunk"},
               {"--ignore-unpriced", "enable-mixed-chunk"}});
  const VirtualRack rack(rack_setup(request));
  EXPECT_EQ(to_string(rack.deployment()), "3xtp2");
  EXPECT_EQ(rack.service().platform.engine.name, "sglang");
  EXPECT_TRUE(contains(join(rack.assumptions(), "\n"), "as if it lacked --enable-mixed-chunk"));
}

// Whole trays, or parts of one, which every format can start.
std::string packed_deployment(Random& random) {
  const auto one_of = [&](std::initializer_list<const char*> choices) {
    return std::string(choices.begin()[random.between(0, static_cast<int>(choices.size()) - 1)]);
  };
  const auto pool = [&](const std::string& flag, const std::string& prefix) {
    const int workers = random.between(1, 3);
    const std::string layout = one_of({"tp1", "tp2", "tep4", "dep2", "dep4", "dep8", "dep16"});
    return fmt::format(" --{} {}x{} --{}max-batch-per-worker {}", flag, workers, layout, prefix,
                       16 * random.between(1, 8));
  };
  std::string text = "qwen3-30b-a3b";
  if (random.between(0, 2) == 0) {
    text += pool("workers", "");
  } else {
    text += pool("prefill", "prefill-");
    text += pool("decode", "decode-");
    text += one_of({"", " --replicas 2"});
    text += one_of({"", " --router round-robin", " --router cache-aware"});
  }
  text += one_of({"", " --precision fp8", " --precision nvfp4"});
  text +=
      one_of({"", " --kv-cache-dtype fp8", " --spec-tokens 2 --spec-draft-model head", " --enforce-eager"});
  return text + one_of({"", " --gpu-memory-utilization 0.8", " --max-model-len 9000", " --cache-tiers none",
                        " --redundant-experts 16"});
}

TEST(Import, EveryFormatOfExportReadsBackToTheSamePoolsAndPrediction) {
  // Enough GPUs are billed for the whole nodes that srt-slurm gives each pool.
  const char* load = " --isl 700 --osl 20 --prefix-tokens 256 --concurrency 48 --requests 96 --gpus 288";
  for (const char* engine : {"vllm", "sglang", "trtllm"}) {
    for (const char* format : {"slurm", "srt-slurm", "dynamo"}) {
      Random random(1, fmt::format("{} {}", engine, format));
      for (int trial = 0; trial < (kSanitized ? 1 : 8); ++trial) {
        const ScratchFolder folder;
        const std::string question =
            fmt::format("estimate {} --engine {}{} --export-format {} --export {}", packed_deployment(random),
                        engine, load, format, folder.path());
        SCOPED_TRACE(question);
        nlohmann::json before = answer(question);
        nlohmann::json after = answer(fmt::format("estimate --launch {}{}", folder.path(), load));
        for (nlohmann::json* json : {&before, &after}) {
          for (const char* key : {"export", "launch", "assumptions"}) json->erase(key);
          // A decode worker is written with just the step budget that its batch needs.
          if ((*json)["pools"].size() == 2) (*json)["pools"][1].erase("max_step_tokens_per_rank");
        }
        EXPECT_EQ(nlohmann::json::diff(before, after).dump(), "[]");
      }
    }
  }
}

}  // namespace
}  // namespace import_test
}  // namespace racktwin::testing
