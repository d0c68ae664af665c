#include "racktwin/cost/kernels.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "racktwin/core/random.hpp"
#include "racktwin/cost/expert_load.hpp"
#include "racktwin/cost/kernel_fits.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::contains;
using testing::refuses;

const Gpu& gb200() {
  static const Gpu gpu = load_system("gb200-nvl72").gpu;
  return gpu;
}

const Kernels& trtllm() {
  static const Kernels kernels(gb200(), "trtllm");
  return kernels;
}

// The sizes of one call of every kind.
constexpr int kSequences = 0, kQueries = 1, kCached = 2, kHeads = 3, kWidth = 4, kDepth = 5, kSizes = 6;

struct Draw {
  std::array<double, kSizes> sizes;
  WeightFormat weights;
  Format cache;
  int window;
  int ratio;
  bool dispatched;
};

Draw draw_from(Random& random) {
  const auto up_to = [&](double most) { return std::pow(most, random.uniform()); };
  const auto format_up_to = [&](Format last) {
    return static_cast<Format>(random.between(0, static_cast<int>(last)));
  };
  return {.sizes = {up_to(1000), up_to(8000), up_to(1e5) - 1, up_to(64), 32 * up_to(500), 32 * up_to(500)},
          .weights = {format_up_to(Format::int8), random.uniform() < 0.3},
          .cache = format_up_to(Format::int4),
          .window = random.between(0, 1) * random.between(1, 4096),
          .ratio = std::array{0, 1, 4, 128}[random.between(0, 3)],
          .dispatched = random.uniform() < 0.5};
}

std::vector<KernelCost> price_all(const Kernels& kernels, const Draw& draw) {
  const Sequences batch{draw.sizes[kSequences], draw.sizes[kQueries], draw.sizes[kCached]};
  const double tokens = batch.sequences * batch.queries;
  const int heads = static_cast<int>(draw.sizes[kHeads]);
  const int width = static_cast<int>(draw.sizes[kWidth]);
  const int depth = static_cast<int>(draw.sizes[kDepth]);
  const LatentShape latent{batch, heads, 576, 512, draw.cache};
  const ExpertLoad load = busiest_rank_load({256, 8, 16, 18, 0.5}, tokens);
  std::vector<KernelCost> costs = {kernels.gemm({tokens, width, depth, draw.weights, heads}),
                                   kernels.experts({load, depth, width, true, draw.weights, draw.dispatched}),
                                   kernels.latent_decode(latent), kernels.stream(Bytes(tokens * width))};
  for (const Phase phase : {Phase::decode, Phase::prefill}) {
    costs.push_back(kernels.attention(phase, {batch, 2 * heads, 2, 128, 128, draw.window, draw.cache}));
    costs.push_back(kernels.attention(phase, {batch, heads, heads, 192, 128, 0, draw.cache}));
    costs.push_back(kernels.sparse_attention(phase, {latent, 128, draw.ratio, draw.window}));
    costs.push_back(kernels.index(phase, {batch, {heads, 128, 2048}, std::max(draw.ratio, 1), draw.cache}));
    costs.push_back(kernels.scan(phase, {batch, {Recurrent::Rule::gated_delta, heads, 128, 4, 128, 4}}));
    for (const auto rule :
         {Recurrent::Rule::kimi_delta, Recurrent::Rule::mamba, Recurrent::Rule::convolution})
      costs.push_back(kernels.scan(phase, {batch, {rule, heads, 128, heads, 128, 4}}));
    costs.push_back(kernels.block_sparse_attention(
        phase, {{batch, 2 * heads, 2, 128, 128, draw.window, draw.cache}, 2048, 128}));
    for (const int run : {1, 128}) {
      // One head that scores runs may have a slower kernel of its own.
      const Indexer indexer{.heads = run > 1 ? heads + 1 : heads,
                            .head_dim = 128,
                            .top_k = 2048,
                            .block = run,
                            .candidates = draw.window};
      costs.push_back(kernels.index(phase, {batch, indexer, std::max(draw.ratio, 1), draw.cache}));
    }
  }
  for (const int dim : {64, 72})
    costs.push_back(
        kernels.encoder_attention({batch.sequences, batch.queries, heads, heads, dim, dim, draw.window}));
  for (const bool writes : {false, true}) costs.push_back(kernels.mix_streams({tokens, width, 4, writes}));
  return costs;
}

void for_each_draw(const std::function<void(const Kernels&, const Draw&)>& check) {
  static const std::vector<Kernels> all = [] {
    std::vector<Kernels> made;
    for (const char* system :
         {"gb200-nvl72", "gb300-nvl72", "hgx-b200", "hgx-b300", "hgx-h100", "hgx-h200"}) {
      const Gpu gpu = load_system(system).gpu;
      for (const char* libraries : {"trtllm", "sglang", "vllm"}) made.emplace_back(gpu, libraries);
      if (testing::kSanitized) break;
    }
    return made;
  }();
  Random random(1, "kernel shapes");
  for (const Kernels& kernels : all) {
    for (int trial = 0; trial < 100; ++trial) check(kernels, draw_from(random));
  }
}

TEST(Kernels, NoCallBeatsItsBounds) {
  for_each_draw([](const Kernels& kernels, const Draw& draw) {
    for (const KernelCost& cost : price_all(kernels, draw)) {
      ASSERT_GT(cost.memory_bound.value(), 0);
      const Seconds least = cost.floor + cost.passes + std::max(cost.memory_bound, cost.arithmetic_bound);
      ASSERT_GE(cost.time / least, 1 - 1e-12);
    }
  });
}

TEST(Kernels, TimeNeverFallsAsASizeGrows) {
  for_each_draw([](const Kernels& kernels, const Draw& draw) {
    const std::vector<KernelCost> before = price_all(kernels, draw);
    for (int size = 0; size < kSizes; ++size) {
      Draw larger = draw;
      larger.sizes[size] *= 1.1;
      const std::vector<KernelCost> after = price_all(kernels, larger);
      for (std::size_t call = 0; call < after.size(); ++call) {
        ASSERT_GE(after[call].time / before[call].time, 1 - 1e-12) << "size " << size << ", call " << call;
      }
    }
  });
}

TEST(Kernels, TimeIsContinuousInContext) {
  for_each_draw([](const Kernels& kernels, Draw draw) {
    // At the edges of tiles and windows, where a step would be.
    for (const double edge : {128.0, 2048.0, draw.window + 1.0}) {
      draw.sizes[kCached] = edge - 1e-6;
      const std::vector<KernelCost> before = price_all(kernels, draw);
      draw.sizes[kCached] = edge + 1e-6;
      const std::vector<KernelCost> after = price_all(kernels, draw);
      for (std::size_t call = 0; call < after.size(); ++call)
        ASSERT_NEAR(after[call].time / before[call].time, 1, 1e-5);
    }
  });
}

TEST(Kernels, AnEmptyBatchIsFree) {
  for_each_draw([](const Kernels& kernels, Draw draw) {
    draw.sizes[draw.dispatched ? kSequences : kQueries] = 0;
    for (const KernelCost& cost : price_all(kernels, draw)) ASSERT_EQ(cost.time.value(), 0);
  });
}

TEST(Kernels, BoundsAreTheBytesAndProductsOfTheCall) {
  const KernelCost gemm = trtllm().gemm({100, 4000, 5000, {Format::bf16}});
  EXPECT_NEAR(gemm.memory_bound.value(), 2 * (4000 * 5000 + 100 * 9000) / 8e12, 1e-15);
  EXPECT_NEAR(gemm.arithmetic_bound.value(), 2.0 * 100 * 4000 * 5000 / 2.5e15, 1e-15);
  const KernelCost causal = trtllm().attention(Phase::prefill, {{1, 1000, 0}, 8, 1, 128, 128});
  EXPECT_NEAR(causal.arithmetic_bound.value(), 8 * (1000 * 1001 / 2.0) * 2 * 256 / 2.5e15, 1e-15);
}

TEST(Kernels, LargeCallsAreLinearInTheirWork) {
  const auto time = [](double rows) { return trtllm().gemm({rows, 32768, 32768, {Format::bf16}}).time; };
  // In steps of the rise from 1,024 to 2,048 rows. A logarithmic axis would put 1,536 at 0.585.
  const auto steps = [&](double rows) { return (time(rows) - time(1024)) / (time(2048) - time(1024)); };
  EXPECT_NEAR(steps(1536), 0.5, 0.01);
  EXPECT_NEAR(steps(8192), 7, 0.2);
}

TEST(Kernels, SpeculationReadsTheCacheOnce) {
  const auto cost = [](double queries) {
    return trtllm().attention(Phase::decode, {{256, queries, 8192}, 16, 8, 128, 128, 0, Format::fp8});
  };
  EXPECT_NEAR(cost(4).memory_bound / cost(1).memory_bound, 1, 0.01);
  EXPECT_LT(cost(4).time / cost(1).time, 1.2);
}

TEST(Kernels, ChunksOfAPromptMakeTheProductsOfTheWhole) {
  for (const int window : {0, 3000}) {
    const auto cost = [&](double queries, double cached) {
      return trtllm().attention(Phase::prefill, {{1, queries, cached}, 64, 8, 128, 128, window});
    };
    KernelCost chunks;
    for (int chunk = 0; chunk < 8; ++chunk) {
      chunks.time += cost(2048, chunk * 2048).time;
      chunks.arithmetic_bound += cost(2048, chunk * 2048).arithmetic_bound;
    }
    EXPECT_NEAR(chunks.arithmetic_bound / cost(16384, 0).arithmetic_bound, 1, 1e-9);
    EXPECT_NEAR(chunks.time / cost(16384, 0).time, 1.1, 0.1);
  }
}

TEST(Kernels, AWindowCapsTheContext) {
  const auto time = [](double cached) {
    return trtllm().attention(Phase::decode, {{64, 1, cached}, 64, 8, 64, 64, 128}).time.value();
  };
  EXPECT_DOUBLE_EQ(time(200), time(100'000));
}

TEST(Kernels, AFasterGpuIsFasterInProportion) {
  Gpu faster = gb200();
  faster.hbm_bandwidth *= 2;
  faster.fp8 *= 2;
  const GemmShape shape{4096, 32768, 16384, {Format::fp8}};
  EXPECT_NEAR(trtllm().gemm(shape).time / Kernels(faster, "trtllm").gemm(shape).time, 2, 0.05);
}

TEST(Kernels, HopperMultipliesFourBitWeightsInSixteenBits) {
  const Kernels hopper(load_system("hgx-h100").gpu, "vllm");
  const KernelCost cost = hopper.gemm({1000, 1000, 1000, {Format::nvfp4}});
  EXPECT_NEAR(cost.arithmetic_bound.value(), 2e9 / 989e12, 1e-15);
  EXPECT_TRUE(contains(cost.assumption, "nvfp4_weight_only is unmeasured"));
}

TEST(Kernels, Int8RunsAtTheGpusIntegerRate) {
  const auto rate = [](const char* system, WeightFormat weights) {
    const Kernels kernels(load_system(system).gpu, "vllm");
    const KernelCost gemm = kernels.gemm({1000, 1000, 1000, weights});
    const KernelCost experts = kernels.experts({{1000, 1000, 1, 1000}, 1000, 500, false, weights});
    EXPECT_NEAR(experts.arithmetic_bound / gemm.arithmetic_bound, 1, 1e-12);
    EXPECT_TRUE(contains(gemm.assumption, weights.weight_only ? "in bf16 stands in" : "in fp8 stands in"));
    return 2e9 / gemm.arithmetic_bound.value() / 1e12;
  };
  EXPECT_NEAR(rate("hgx-h100", {Format::int8}), 1979, 1);
  EXPECT_NEAR(rate("hgx-b200", {Format::int8}), 4500, 1);
  EXPECT_NEAR(rate("hgx-b300", {Format::int8}), 150, 2);
  EXPECT_NEAR(rate("gb300-nvl72", {Format::int8}), 165, 2);
  EXPECT_NEAR(rate("gb300-nvl72", {Format::int8, true}), 2500, 1);
}

TEST(Kernels, OnlyWhatIsUnmeasuredIsAnAssumption) {
  const LatentShape latent{{8, 1, 1000}, 16, 576, 512, Format::fp8};
  EXPECT_EQ(trtllm().latent_decode(latent).assumption, "");
  const Kernels vllm(gb200(), "vllm");
  EXPECT_TRUE(contains(vllm.latent_decode(latent).assumption, "trtllm's in fp8 stands in"));
  EXPECT_TRUE(contains(vllm.gemm({1, 64, 64, {Format::mxfp8}}).assumption, "in fp8_block stands in"));
  EXPECT_TRUE(
      contains(vllm.scan(Phase::decode, {{1, 1, 0}, {Recurrent::Rule::mamba2, 8, 64, 1, 128, 4}}).assumption,
               "Mamba-2"));
  const auto scan = [](const Kernels& kernels, Recurrent::Rule rule) {
    return kernels.scan(Phase::decode, {{1, 1, 0}, {rule, 8, 128, 8, 128, 4}}).assumption;
  };
  EXPECT_EQ(scan(vllm, Recurrent::Rule::kimi_delta), "");
  EXPECT_TRUE(contains(scan(trtllm(), Recurrent::Rule::kimi_delta), "sglang's"));
  EXPECT_TRUE(contains(scan(vllm, Recurrent::Rule::mamba), "Mamba's"));
  EXPECT_TRUE(contains(scan(vllm, Recurrent::Rule::convolution), "gated convolution"));
  const AttentionShape grouped{{8, 1, 9000}, 16, 1, 128, 128, 0, Format::fp8};
  EXPECT_EQ(vllm.block_sparse_attention(Phase::decode, {grouped, 2048, 128}).assumption, "");
  EXPECT_TRUE(
      contains(vllm.block_sparse_attention(Phase::decode, {grouped, 2048, 1}).assumption, "runs of 128"));
  EXPECT_TRUE(contains(trtllm().block_sparse_attention(Phase::decode, {grouped, 2048, 128}).assumption,
                       "bf16 cache"));
  EXPECT_TRUE(
      contains(trtllm().block_sparse_attention(Phase::prefill, {grouped, 2048, 128}).assumption, "vllm's"));
}

// On GB200, MiniMax-M3's block takes 2,091 us for 32 sequences of 128K with one KV head, and 188 us at 1K.
TEST(Kernels, AnIndexThatIsNotShardedIsPricedAsItWasTimed) {
  const auto at = [](double context) {
    const Indexer indexer{.heads = 1, .head_dim = 128, .top_k = 2048, .block = 128};
    return trtllm().index(Phase::decode, {{32, 1, context}, indexer}).time / kMicrosecond;
  };
  EXPECT_NEAR((at(131'071) - at(1023)) / (2091 - 188), 1, 0.2);
}

TEST(Kernels, AUsersFileOverridesItsBase) {
  const testing::ScratchFolder folder;
  Gpu gpu = gb200();
  gpu.kernels = folder.write("mine.toml", "base = \"gb200\"\ntrtllm.gemm.bf16.floor_us = 50\n");
  EXPECT_NEAR(Kernels(gpu, "trtllm").gemm({1, 64, 64}).floor / kMicrosecond, 50, 1e-9);
  gpu.kernels = folder.write("fast.toml", "base = \"gb200\"\ntrtllm.gemm.bf16.peak_share = 1.2\n");
  EXPECT_TRUE(refuses([&] { Kernels(gpu, "trtllm"); }, "peak_share"));
  gpu.kernels = folder.write("slip.toml", "base = \"gb200\"\ntrtllm.gemm.bf61.floor_us = 50\n");
  EXPECT_TRUE(refuses([&] { Kernels(gpu, "trtllm"); }, "slip.toml:2"));
  gpu.kernels = folder.write("empty.toml", "");
  EXPECT_TRUE(refuses([&] { Kernels(gpu, "trtllm"); }, "as base"));
}

TEST(Kernels, AUsersFileNeedNotHaveTheRarerKernels) {
  KernelFile file = load_kernel_file("gb200");
  std::erase_if(file.fits, [](const auto& entry) {
    const std::string& kind = entry.first.kind;
    return kind.starts_with("block") || kind.starts_with("per_channel") || kind.starts_with("streams") ||
           kind.starts_with("encoder");
  });
  const testing::ScratchFolder folder;
  Gpu gpu = gb200();
  gpu.kernels = folder.write("mine.toml", to_toml(file));
  const Kernels mine(gpu, "trtllm");
  EXPECT_EQ(mine.gemm({64, 4096, 4096}).time, trtllm().gemm({64, 4096, 4096}).time);
  EXPECT_TRUE(contains(mine.mix_streams({64, 4096, 4}).assumption, "b200's stands in"));
}

TEST(Kernels, UnknownNamesAreRefusedWithTheChoices) {
  EXPECT_TRUE(refuses([] { Kernels(gb200(), "llamafile"); }, "sglang"));
  Gpu gpu = gb200();
  gpu.kernels = "instinct";
  EXPECT_TRUE(refuses([&] { Kernels(gpu, "vllm"); }, "h200"));
}

}  // namespace
}  // namespace racktwin
