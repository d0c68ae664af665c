#include "racktwin/cost/cache_footprint.hpp"
#include "racktwin/cost/step_cost.hpp"
#include "racktwin/cost/traffic.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/sharding/lower.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

const Platform& b200() {
  static const Platform platform(load_system("hgx-b200"), load_engine("vllm"));
  return platform;
}

StepCost cost_on_b200(const char* model, const Layout& layout, const LoweringOptions& options = {}) {
  return {b200(), lower_stages(load_model(model), layout, options)};
}

Batch chunk_of(double tokens, double cached, Batch beside = {}) {
  beside.add_prefill(tokens, cached, true);
  return beside;
}

// The whole buffers of one group's collectives, over all layers.
double bytes_in(const Program& program, Group group, const Batch& batch) {
  Bytes total;
  for (const Segment& segment : program.forward.segments) {
    for (const Op& op : segment.ops) {
      const auto* collective = std::get_if<Communicate>(&op.action);
      if (collective == nullptr || collective->group != group) continue;
      total += segment.repeats * count_rows(collective->whole_rows, batch, program.layout) *
               row_bytes(op, program.activations);
    }
  }
  return total.value();
}

// DeepSeek-R1 has 61 layers of 128 heads, and entries of 512 + 64 values.
TEST(DividedCache, DecodeSendsQueriesAndPrefillGathersThePrefix) {
  const Program program = lower(load_model("deepseek-r1"), {.tp = 8, .dcp = 8}, {});
  EXPECT_EQ(bytes_in(program, Group::cache, {.decode_sequences = 10, .decode_context = 1e6}),
            61.0 * 10 * 128 * (576 + 8 + 512) * 2);
  EXPECT_EQ(bytes_in(program, Group::cache, chunk_of(2000, 100'000)), 61.0 * 100'000 * 576 * 2);
  EXPECT_EQ(bytes_in(program, Group::cache, chunk_of(2000, 0)), 0);
  EXPECT_EQ(CacheFootprint(program, {}, true).per_token(), Bytes(61.0 * 576 * 2 / 8));
}

TEST(DividedCache, ReadsAShareOfTheEntriesForTheSameProducts) {
  const StepCost copied = cost_on_b200("deepseek-r1", {.tp = 8});
  const StepCost divided = cost_on_b200("deepseek-r1", {.tp = 8, .dcp = 8});
  const Batch agents{.decode_sequences = 16, .decode_context = 16 * 100'000};
  const Bytes spared(61.0 * 16 * 100'000 * 576 * 2 * 7 / 8);
  EXPECT_NEAR((copied.price(agents).memory_bound - divided.price(agents).memory_bound) /
                  (spared / b200().system.gpu.hbm_bandwidth),
              1, 0.02);
  EXPECT_NEAR(divided.price(agents).arithmetic_bound / copied.price(agents).arithmetic_bound, 1, 0.01);
  EXPECT_LT(divided.price(agents).total(), copied.price(agents).total());
  // Three more collectives in each layer, of a microsecond at the very least.
  const Batch chat{.decode_sequences = 1, .decode_context = 1000};
  EXPECT_GT(divided.price(chat).total(), copied.price(chat).total() + 3 * 61 * kMicrosecond);
}

// Llama 3.1 70B has 80 layers of 8 KV heads, 128 wide.
TEST(GatheredKeys, OnlyNewKeysTravelAndEachRankKeepsThemAll) {
  const Program program = lower(load_model("llama-3.1-70b"), {.cp = 4}, {}, {.gathers_keys = true});
  const Batch turn = chunk_of(8000, 100'000);
  EXPECT_EQ(bytes_in(program, Group::context, turn), 8000.0 * 80 * 8 * 2 * 128 * 2);
  EXPECT_EQ(CacheFootprint(program, {}, true).per_token(), Bytes(80 * 8 * 2 * 128 * 2));
  EXPECT_NEAR(
      cost_on_b200("llama-3.1-70b", {}).price(turn).arithmetic_bound /
          cost_on_b200("llama-3.1-70b", {.cp = 4}, {.gathers_keys = true}).price(turn).arithmetic_bound,
      4, 0.01);
}

TEST(LatentPrefill, ExpandsTheWholePrefixOnEveryRankOrStaysFolded) {
  const auto prefix_work = [](const Layout& layout, bool folds) {
    const StepCost cost = cost_on_b200("deepseek-r1", layout, {.gathers_keys = true, .folds_prefill = folds});
    const Seconds time =
        cost.price(chunk_of(2000, 100'000)).arithmetic_bound - cost.price(chunk_of(2000, 0)).arithmetic_bound;
    return time * b200().system.gpu.bf16 / Flops(2.0 * 61 * 128 * 100'000);
  };
  const double expansion = 512 * 256 * (b200().system.gpu.bf16 / b200().system.gpu.fp8);
  EXPECT_NEAR(prefix_work({}, false) / (expansion + 2000 * (192 + 128)), 1, 0.01);
  EXPECT_NEAR(prefix_work({.cp = 8}, false) / (expansion + 250 * (192 + 128)), 1, 0.01);
  EXPECT_NEAR(prefix_work({.cp = 8}, true) / (250 * (576 + 512)), 1, 0.01);
}

// Attention's time, which a batch's sums must keep between its slowest chunk's and that of all in turn, to
// within the bounds that docs/long-prompts.md gives.
TEST(UnequalContexts, AChunkCostsNoLessBesideAnother) {
  for (const char* model :
       {"llama-3.1-70b", "gpt-oss-120b", "deepseek-r1", "deepseek-v3.2", "deepseek-v4-pro"}) {
    const StepCost cost = cost_on_b200(model, {.tp = 8});
    const auto attention = [&](const Batch& batch) { return cost.price(batch)[Work::attention]; };
    for (const Batch& turn : {chunk_of(30, 900'000), chunk_of(2000, 100'000), chunk_of(300, 5000)}) {
      const Seconds fresh = attention(chunk_of(6000, 0));
      const Seconds both = attention(chunk_of(6000, 0, turn));
      EXPECT_GT(both, 0.88 * std::max(attention(turn), fresh)) << model << " " << turn.prefill_cached;
      EXPECT_LT(both, 1.3 * (attention(turn) + fresh)) << model << " " << turn.prefill_cached;
    }
  }
}

}  // namespace
}  // namespace racktwin
