#include "racktwin/cost/step_cost.hpp"

#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/random_layout.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::pick;

Batch random_batch(Random& random, int lanes) {
  Batch batch;
  if (random.uniform() < 0.7) batch.decode_sequences = pick(random, std::array{1, 3, 40, 700});
  batch.decode_context = batch.decode_sequences * pick(random, std::array{1, 900, 60'000});
  if (batch.decode_sequences == 0 || random.uniform() < 0.3) {
    batch.add_prefill(pick(random, std::array{5, 1000, 16'000}), pick(random, std::array{0, 20'000}), true);
  }
  batch.worker_tokens = batch.tokens() * lanes;
  return batch;
}

// The bounds come from the model's totals, not from the ops: the whole worker must read the weights that one
// token uses, and make two operations of each for every token. The embedding is only looked up, and the head
// sees few rows.
TEST(StepCost, NoStepBeatsItsBandwidthOrArithmeticBound) {
  Random random(2, "steps");
  const std::vector<std::string> systems = system_names();
  for (const char* name : testing::kVariedModels) {
    const Platform platform(load_system(pick(random, systems)), load_engine(pick(random, engine_names())));
    const Gpu& gpu = platform.system.gpu;
    const Format format = pick(random, std::array{Format::bf16, Format::fp8, Format::nvfp4});
    const Model model = with_precision(load_model(name), format);
    const double used = static_cast<double>(active_parameters(model)) - 2.0 * model.vocabulary * model.hidden;
    for (int trial = 0; trial < (testing::kSanitized ? 3 : 20); ++trial) {
      const Layout layout = testing::random_layout(random, model, 144);
      const Batch batch = random_batch(random, layout.dp);
      const StepTime step = StepCost(platform, lower_stages(model, layout)).price(batch);
      SCOPED_TRACE(fmt::format("{} {} {}", name, platform.system.name, to_string(layout)));
      EXPECT_GE(step.total(), used * bytes_per_element(format) / (gpu.hbm_bandwidth * layout.stage_ranks()));
      EXPECT_GE(step.total(), Flops(2 * used * batch.worker_tokens) /
                                  (gpu.rate(gpu.arithmetic_for({format})) * layout.stage_ranks()));
      EXPECT_GE(step.total(), std::max({step.memory_bound, step.arithmetic_bound, step.wire_bound}));
      EXPECT_GE(step.slowest_stage * layout.pp * 1.000001, step.total());
    }
  }
}

TEST(StepCost, ADenseDecodeStepMustMoveItsWeightsAndCache) {
  const Platform platform(load_system("hgx-h200"), load_engine("vllm"));
  const StepCost cost(platform, lower_stages(load_model("llama-3.1-70b"), {.tp = 2}));
  const StepTime step = cost.price({.decode_sequences = 32, .decode_context = 32 * 4096});
  const Bytes moved(2 * (70.55e9 - 128'256.0 * 8192) + 327'680.0 * 32 * 4096);
  EXPECT_NEAR(step.memory_bound / (moved / 2 / BytesPerSecond(4.8e12)), 1, 0.02);
}

TEST(StepCost, APrefillStepMustMakeItsProducts) {
  const Platform platform(load_system("hgx-h100"), load_engine("vllm"));
  Batch batch;
  batch.add_prefill(8192, 0, true);
  const StepTime step = StepCost(platform, lower_stages(load_model("llama-3.1-70b"), {.tp = 8})).price(batch);
  const Flops linear(2 * (70.55e9 - 2 * 128'256.0 * 8192) * 8192);
  const Flops causal_attention(80 * 4 * 8192.0 * 8192 / 2 * 8192);
  EXPECT_NEAR(step.arithmetic_bound / ((linear + causal_attention) / 8 / FlopsPerSecond(989e12)), 1, 0.02);
}

// DeepSeek-R1 has 61 layers of latent attention, 58 of them with experts. Qwen3-8B has neither.
TEST(StepCost, TheHostsPrefillWorkGrowsWithWhatItLaunches) {
  const auto price = [](const char* model, Layout layout, const EngineTiming& timing, double decoding = 0) {
    Platform platform(load_system("hgx-b200"), load_engine("vllm"));
    platform.engine.timing = timing;
    Batch batch{.decode_sequences = decoding, .decode_context = 100 * decoding};
    batch.add_prefill(100, 0, true);
    batch.worker_tokens = batch.tokens();
    return StepCost(platform, lower_stages(load_model(model), layout)).price(batch);
  };
  const EngineTiming meets{.host_prefill_token_us = 10, .host_expert_sync_us = 1000};
  EXPECT_NEAR(price("deepseek-r1", {.dp = 8, .ep = 8}, meets).host / kMillisecond, 1 + 58, 1e-6);
  EXPECT_NEAR(price("deepseek-r1", {.tp = 8}, meets).host / kMillisecond, 1, 1e-6);

  const EngineTiming mixers{.eager_mixer_us = 4000};
  EXPECT_NEAR(price("deepseek-r1", {.tp = 8}, mixers).total() / kMillisecond, 4 * 61, 1e-6);
  EXPECT_NEAR(price("deepseek-r1", {.tp = 8}, mixers, 1).total() / kMillisecond, 2 * 4 * 61, 1e-6);
  EXPECT_EQ(price("qwen3-8b", {}, {.eager_transfer_us = 1000, .eager_mixer_us = 4000}).host, Seconds());
  // Two all-reduces in each of 36 layers, and a few for the embedding and the head.
  EXPECT_NEAR(price("qwen3-8b", {.tp = 2}, {.eager_transfer_us = 1000}).total() / kMillisecond, 73, 2);
}

TEST(StepCost, ExpertExchangeIsSlowerAcrossDomains) {
  const System rack = load_system("gb200-nvl72");
  const auto transfers = [](const System& system) {
    const Platform platform(system, load_engine("trtllm"));
    const StepCost cost(platform, lower_stages(load_model("deepseek-r1"), parse_pool("dep32").layout));
    return cost.price(
        {.decode_sequences = 128, .decode_context = 128'000, .worker_tokens = 32 * 128})[Work::communication];
  };
  EXPECT_GT(transfers(rack), Seconds());
  EXPECT_GT(transfers(with_domain(rack, 8)), 2 * transfers(rack));
}

}  // namespace
}  // namespace racktwin
