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
  // No step is like the last, so nothing remembered from it helps.
  for (int step = 0; state.KeepRunning(); ++step) {
    const double sequences = 32 + step % 64;
    benchmark::DoNotOptimize(cost.price({.decode_sequences = sequences,
                                         .decode_context = sequences * 8192,
                                         .worker_tokens = 32 * sequences}));
  }
}
BENCHMARK(price_decode_step);

}  // namespace
}  // namespace racktwin
