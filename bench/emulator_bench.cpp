#include <benchmark/benchmark.h>

#include <vector>

#include "racktwin/emulator/matmul.hpp"

namespace racktwin {
namespace {

void linear(benchmark::State& state) {
  const auto m = static_cast<std::size_t>(state.range(0));
  const auto n = static_cast<std::size_t>(state.range(1));
  const auto k = static_cast<std::size_t>(state.range(2));
  const std::vector<float> a(m * k, 0.5F);
  const std::vector<float> w(n * k, 0.25F);
  std::vector<float> c(m * n);
  while (state.KeepRunning()) matmul_transposed({a.data(), m, k}, {w.data(), n, k}, {c.data(), m, n});
  state.counters["flop/s"] = {2.0 * static_cast<double>(m * n * k),
                              benchmark::Counter::kIsIterationInvariantRate};
}

// SmolLM2-135M's projections and output layer, and one head's scores.
BENCHMARK(linear)
    ->ArgsProduct({{1, 16, 128, 512, 2048}, {1536}, {576}})
    ->ArgsProduct({{128, 2048}, {576}, {1536}})
    ->ArgsProduct({{1, 128}, {49152}, {576}})
    ->Args({512, 192, 576})
    ->Args({512, 512, 64})
    ->Args({1, 16, 64})
    ->UseRealTime();

}  // namespace
}  // namespace racktwin
