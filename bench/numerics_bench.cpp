#include <benchmark/benchmark.h>

#include <algorithm>
#include <vector>

#include "racktwin/core/random.hpp"
#include "racktwin/numerics/bands.hpp"
#include "racktwin/numerics/quantize.hpp"

namespace racktwin {
namespace {

// 64 MiB of FP32, more than the caches hold. side_by_side.py uses the same shape.
constexpr std::size_t kSide = 4096;

// Rates are in bytes of FP32 input.
template <typename Action>
void measure(benchmark::State& state, const Action& action) {
  static const std::vector<float> kGaussian = [] {
    Random random(1, "bench");
    std::vector<float> values(kSide * kSide);
    std::ranges::generate(values, [&] { return static_cast<float>(random.normal()); });
    return values;
  }();
  std::vector<float> values = kGaussian;
  while (state.KeepRunning()) action(Matrix{values.data(), kSide, kSide});
  state.SetBytesProcessed(state.iterations() * std::ssize(values) * sizeof(float));
}

void memory_copy(benchmark::State& state) {
  std::vector<float> copy(kSide * kSide);
  measure(state, [&](Matrix values) {
    for_each_band(kSide, kSide, [&](std::size_t first, std::size_t end) {
      std::copy_n(values.row(first).data(), (end - first) * kSide, &copy[first * kSide]);
    });
  });
}

void pack(benchmark::State& state, Format format) {
  measure(state, [&](Matrix values) { benchmark::DoNotOptimize(quantize(values, {format})); });
}

void there_and_back(benchmark::State& state, Format format) {
  measure(state, [&](Matrix values) { round_trip(values, {format}); });
}

BENCHMARK(memory_copy)->UseRealTime();
BENCHMARK_CAPTURE(pack, nvfp4, Format::nvfp4)->UseRealTime();
BENCHMARK_CAPTURE(pack, mxfp4, Format::mxfp4)->UseRealTime();
BENCHMARK_CAPTURE(pack, fp8_block, Format::fp8_block)->UseRealTime();
BENCHMARK_CAPTURE(there_and_back, nvfp4, Format::nvfp4)->UseRealTime();
BENCHMARK_CAPTURE(there_and_back, mxfp8, Format::mxfp8)->UseRealTime();
BENCHMARK_CAPTURE(there_and_back, bf16, Format::bf16)->UseRealTime();

}  // namespace
}  // namespace racktwin
