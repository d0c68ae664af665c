#include "racktwin/cost/memory.hpp"

#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/sharding/lower.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

Bytes cache_on_rank(const char* model, Layout layout, double tokens, Format format = Format::bf16,
                    bool windows = true) {
  return CacheFootprint(lower(load_model(model), layout, {}, {.cache = format}), {}, windows).at(tokens);
}

Platform platform_of(const char* engine, const char* system = "hgx-h200") {
  return {load_system(system), load_engine(engine)};
}

RankMemory memory_of(const Platform& platform, const Model& model, Layout layout,
                     const MemoryLimits& limits = {}, Format cache = Format::fp8) {
  return rank_memory(lower(model, layout, {}, {.cache = cache}), platform, limits);
}

double loaded_gib(const RankMemory& memory) {
  return (memory.weights + memory.scales) / kGibibyte;
}

MemoryLimits decoding(double sequences, const Layout& layout = {}) {
  return {.largest_step = {.decode_sequences = sequences, .worker_tokens = sequences * layout.dp}};
}

TEST(Memory, ALatentCacheIsOneVectorWholeOnEveryTensorRank) {
  EXPECT_EQ(cache_on_rank("deepseek-v3", {.tp = 8}, 1), Bytes(70'272));
}

TEST(Memory, KvHeadsAreNeverDividedBelowOne) {
  EXPECT_EQ(cache_on_rank("qwen3-235b-a22b", {.tp = 8}, 1), Bytes(48'128));
}

TEST(Memory, WindowsBoundTheCacheUnlessTheEngineReservesTheFullLength) {
  EXPECT_EQ(cache_on_rank("gpt-oss-120b", {}, 65'536, Format::fp8), Bytes(18.0 * 1024 * (65'536 + 128)));
  EXPECT_EQ(cache_on_rank("gpt-oss-120b", {}, 65'536, Format::fp8, false), 2.25 * kGibibyte);
}

TEST(Memory, AStageCachesOnlyItsLayersAndAContextRankOnlyItsTokens) {
  EXPECT_EQ(cache_on_rank("llama-3.1-70b", {.pp = 4}, 1), Bytes(81'920));
  EXPECT_EQ(cache_on_rank("llama-3.1-70b", {.cp = 4}, 4), Bytes(327'680));
}

TEST(Memory, RecurrentStateDividesByTp) {
  EXPECT_EQ(cache_on_rank("nemotron-h-56b", {.tp = 8}, 0), Bytes(912'605'184 / 8.0));
}

TEST(Memory, EachEngineReadsTheFractionItsOwnWay) {
  // 180 GB, with 95 GB of weights and a profile's own 5 GB of working memory.
  const Model model = load_model("llama-3.1-70b");
  const auto budget = [&](const char* engine) {
    Platform platform = platform_of(engine);
    platform.system.gpu.hbm = 180 * kGigabyte;
    platform.engine.cache.runtime = 5 * kGigabyte;
    const MemoryLimits limits{.utilization = 0.9, .most_offloaded = weight_bytes(model) - 95 * kGigabyte};
    return memory_of(platform, model, {}, limits).cache / kGigabyte;
  };
  EXPECT_NEAR(budget("vllm"), 62, 1e-6);
  EXPECT_NEAR(budget("trtllm"), 72, 1e-6);
  EXPECT_NEAR(budget("sglang"), 67, 1e-6);
}

TEST(Memory, TheLeastFractionGivesTheCacheThatWasAskedFor) {
  const Model model = load_model("qwen3-32b");
  for (const char* engine : {"vllm", "sglang", "trtllm"}) {
    const Platform platform = platform_of(engine);
    MemoryLimits limits = decoding(64);
    const CacheBudget budget = memory_of(platform, model, {.tp = 2}, limits).budget;
    limits.utilization = budget.fraction_for(20 * kGigabyte);
    EXPECT_NEAR(memory_of(platform, model, {.tp = 2}, limits).cache / kGigabyte, 20, 1e-6) << engine;
    EXPECT_FALSE(budget.fraction_for(125 * kGigabyte)) << engine;
  }
}

TEST(Memory, WeightsThatNoKernelChangesAreTheModels) {
  for (const Format format : {Format::bf16, Format::fp8, Format::nvfp4}) {
    const Model model = with_precision(load_model("qwen3-30b-a3b"), format);
    EXPECT_NEAR(loaded_gib(memory_of(platform_of("vllm"), model, {})), weight_bytes(model) / kGibibyte, 1e-6);
  }
}

TEST(Memory, Mxfp4ExpertsArePaddedToTheKernelsTiles) {
  // vllm#23278; the checkpoint has 60.8 GiB.
  EXPECT_NEAR(loaded_gib(memory_of(platform_of("vllm"), load_model("gpt-oss-120b"), {})), 65.97, 0.3);
}

TEST(Memory, SglangKeepsTheLoadersScalesOfFp4ExpertsOnHopperOnly) {
  const Model model = load_model("deepseek-v4-pro");
  // InferenceX#2128, whose figure also has 0.5 GiB of rotary tables.
  EXPECT_NEAR(loaded_gib(memory_of(platform_of("sglang"), model, {.tp = 8})), 125.65, 1);
  EXPECT_LT(loaded_gib(memory_of(platform_of("sglang", "hgx-b200"), model, {.tp = 8})), 105);
  EXPECT_NEAR(loaded_gib(memory_of(platform_of("sglang"), load_model("gpt-oss-120b"), {})), 65.97, 0.3);
}

TEST(Memory, SparseEntriesHaveTheKernelsScales) {
  const auto entry = [](const char* system, Format cache) {
    return memory_of(platform_of("sglang", system), load_model("deepseek-v3.2"), {.tp = 8}, {}, cache)
        .footprint.at(1);
  };
  EXPECT_EQ(entry("hgx-h200", Format::fp8), Bytes(61 * (656 + 132)));
  EXPECT_EQ(entry("hgx-b200", Format::fp8), Bytes(61 * (576 + 132)));
  EXPECT_EQ(entry("hgx-h200", Format::bf16), Bytes(61 * (1152 + 132)));
}

TEST(Memory, SglangSetsAsideAPoolForWindows) {
  const auto footprint = [](const char* model) {
    return memory_of(platform_of("sglang"), load_model(model), {}).footprint;
  };
  EXPECT_DOUBLE_EQ(footprint("gpt-oss-120b").at(65'536).value(), 18 * 1024 * 1.8 * 65'536);
  EXPECT_EQ(footprint("gpt-oss-120b").entries(65'536), Bytes(18.0 * 1024 * (65'536 + 128)));
  // Its _get_bytes_per_full_token, for 43 layers of which 21 keep an entry in 4 and 20 one in 128.
  EXPECT_NEAR(footprint("deepseek-v4-flash").per_token().value(),
              0.1 * 584 * 43 + 21 * (584 + 132) / 4.0 + 20 * 584 / 128.0 + 0.1 * 21 * (8192 + 2048) * 8 / 128,
              1e-6);
}

TEST(Memory, VllmPadsLayersToGroupsOfOneSize) {
  // A draft layer makes 19 full layers beside 18 windowed ones, which are padded to 19.
  const Program program =
      lower(load_model("gpt-oss-120b"), {}, {}, {.cache = Format::fp8, .with_draft = true});
  EXPECT_DOUBLE_EQ(rank_memory(program, platform_of("vllm"), {}).footprint.at(1).value(), 38 * 1024);
  EXPECT_DOUBLE_EQ(rank_memory(program, platform_of("trtllm"), {}).footprint.at(1).value(), 37 * 1024);
}

TEST(Memory, ExchangeBuffersHaveRoomForTheWorstRouting) {
  const Model model = load_model("deepseek-r1");
  const Layout layout{.dp = 32, .ep = 32};
  const auto buffers = [&](const char* engine) {
    return memory_of(platform_of(engine), model, layout, decoding(128, layout)).buffers;
  };
  // DeepEP's get_low_latency_rdma_size_hint is 1.88 GB for 128 tokens of width 7168 and 256 experts.
  EXPECT_NEAR(buffers("sglang") / kGigabyte, 1.88, 0.05);
  // Every token of 32 ranks: in FP8 with 56 scales, and back in BF16.
  EXPECT_EQ(buffers("trtllm"), Bytes(32 * 128 * (7168 + 56 * 4 + 2 * 7168)));
}

TEST(Memory, GraphsComeOutOfVllmsFractionFromTheReleaseThatMeasuresThem) {
  const auto cache = [](const char* engine) {
    return memory_of(platform_of(engine), load_model("llama-3.1-8b"), {}, decoding(512)).cache;
  };
  EXPECT_EQ(cache("vllm@0.19"), cache("vllm@0.20.1"));
  EXPECT_LT(cache("vllm@0.21"), cache("vllm@0.20.1"));
}

TEST(Memory, TheTightestStageSetsTheCapacity) {
  // Of 80 layers in three stages, the first has 27 and the embedding.
  const RankMemory memory = tightest_stage(lower_stages(load_model("llama-3.1-70b"), {.pp = 3}),
                                           platform_of("vllm", "hgx-h100"), {}, 1000);
  EXPECT_EQ(memory.footprint.at(1), Bytes(27 * 2 * 8 * 128 * 2));
}

}  // namespace
}  // namespace racktwin
