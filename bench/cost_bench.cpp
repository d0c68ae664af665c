#include <benchmark/benchmark.h>

#include "racktwin/cost/step_cost.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

void price_decode_step(benchmark::State& state) {
  const Platform platform(load_system("gb200-nvl72"), load_engine("trtllm"));
  const Model model = with_precision(load_model("deepseek-r1"), Format::nvfp4);
  const StepCost cost(platform, lower_stages(model, parse_pool("dep32").layout, {.cache = Format::fp8}));
  Batch batch{.decode_sequences = 64, .decode_context = 64 * 8192, .worker_tokens = 32 * 64};
  while (state.KeepRunning()) {
    batch.decode_context += 1;
    benchmark::DoNotOptimize(cost.price(batch));
  }
}
BENCHMARK(price_decode_step);

}  // namespace
}  // namespace racktwin
