#include "racktwin/cost/memory.hpp"

#include "racktwin/model/load.hpp"
#include "racktwin/sharding/lower.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

Bytes cache_on_rank(const char* model, Layout layout, double tokens, Format format = Format::bf16,
                    bool windows = true) {
  return CacheFootprint(lower(load_model(model), layout, {}, {.cache = format}), windows).at(tokens);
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
  const auto budget = [](const char* engine) {
    return cache_budget(load_engine(engine).cache, 0.9, 180 * kGigabyte, 95 * kGigabyte, 5 * kGigabyte) /
           kGigabyte;
  };
  EXPECT_DOUBLE_EQ(budget("vllm"), 62);
  EXPECT_DOUBLE_EQ(budget("trtllm"), 72);
  EXPECT_DOUBLE_EQ(budget("sglang"), 67);
}

TEST(Memory, OneRankHoldsTheModelsWeightsAndScales) {
  const MemoryLimits limits{.hbm = 200 * kGigabyte};
  for (const char* name : {"gpt-oss-120b", "qwen3-0.6b", "deepseek-v3.2"}) {
    const Model model = load_model(name);
    const RankMemory memory = rank_memory(lower(model, {}, {}), load_engine("vllm").cache, limits);
    EXPECT_NEAR((memory.weights + memory.scales) / weight_bytes(model), 1, 1e-9) << name;
  }
}

TEST(Memory, TheTightestStageSetsTheCapacity) {
  // Of 80 layers in three stages, the first has 27 and the embedding.
  const RankMemory memory = tightest_stage(lower_stages(load_model("llama-3.1-70b"), {.pp = 3}),
                                           load_engine("vllm").cache, {.hbm = 80 * kGigabyte}, 1000);
  EXPECT_EQ(memory.footprint.at(1), Bytes(27 * 2 * 8 * 128 * 2));
}

}  // namespace
}  // namespace racktwin
