// A real checkpoint, from the folder in RACKTWIN_CHECKPOINT, on 1 and on 72 virtual GPUs.
#include <benchmark/benchmark.h>

#include <cstdlib>

#include "racktwin/emulator/checkpoint_weights.hpp"
#include "racktwin/emulator/worker.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"

namespace racktwin::emulator {
namespace {

constexpr int kTextTokens = 512;
constexpr int kDecodeSteps = 16;

// Each iteration feeds a new sequence `steps` times.
void feed(benchmark::State& state, const char* layout, int steps, int tokens) {
  const char* folder = std::getenv("RACKTWIN_CHECKPOINT");
  if (folder == nullptr)
    return state.SkipWithError("set RACKTWIN_CHECKPOINT to SmolLM2-135M-Instruct's folder");
  const Model model = with_precision(load_model(folder), Format::fp32);
  const Conventions conventions = read_conventions(folder, model);
  Worker worker(load_system("gb200-nvl72"), model, conventions, CheckpointWeights(folder, model, conventions),
                lower_ranks(model, parse_pool(layout).layout, {Format::fp32, Format::fp32}));
  Feed next{.sampled = tokens};
  for (int at = 0; at < tokens; ++at) next.ids.push_back(at * 97 % model.vocabulary);
  while (state.KeepRunning()) {
    next.sequence = worker.open(0, steps * tokens);
    for (int step = 0; step < steps; ++step) benchmark::DoNotOptimize(worker.step({&next, 1}));
    worker.close(next.sequence);
  }
}

void measure(benchmark::internal::Benchmark* run) {
  run->Unit(benchmark::kMillisecond)->UseRealTime()->MeasureProcessCPUTime()->Iterations(2);
}

BENCHMARK_CAPTURE(feed, score_1, "tp1", 1, kTextTokens)->Apply(measure);
BENCHMARK_CAPTURE(feed, score_72, "tp=3,cp=4,pp=6", 1, kTextTokens)->Apply(measure);
BENCHMARK_CAPTURE(feed, decode_1, "tp1", kDecodeSteps, 1)->Apply(measure);
BENCHMARK_CAPTURE(feed, decode_72, "tp=3,cp=4,pp=6", kDecodeSteps, 1)->Apply(measure);

}  // namespace
}  // namespace racktwin::emulator
