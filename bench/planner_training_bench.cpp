#include <benchmark/benchmark.h>

#include "racktwin/core/parallel.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/planner/training_search.hpp"

namespace racktwin::training {
namespace {

// A whole search of 10,000 GPUs on one core, lowering included. An item is a layout.
void search_layouts(benchmark::State& state, const char* model, int global_batch, int sequence_length) {
  const Machine machine(load_system("gb200-nvl72"));
  const Task task{load_model(model), Format::fp8, global_batch, sequence_length};
  const Overheads overheads = load_releases().back().overheads;
  std::int64_t layouts = 0;
  with_threads(1, [&] {
    for ([[maybe_unused]] auto round : state) layouts += search(machine, task, overheads, {10'000}).evaluated;
  });
  state.SetItemsProcessed(layouts);
}
BENCHMARK_CAPTURE(search_layouts, dense, "llama-3.1-405b", 2304, 8192)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(search_layouts, experts, "deepseek-v3", 15360, 4096)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace racktwin::training
