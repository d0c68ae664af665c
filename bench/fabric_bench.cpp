#include <benchmark/benchmark.h>

#include "racktwin/core/random.hpp"
#include "racktwin/fabric/traffic.hpp"
#include "racktwin/placement/ranks.hpp"

namespace racktwin {
namespace {

// Each of the 5,112 transfers has its own size, so each end changes the rates. GPU 0 holds a hot expert.
void uneven_alltoall(benchmark::State& state) {
  const System system = load_system("gb200-nvl72");
  std::vector<Transfer> transfers =
      collective_traffic(Collective::alltoall, Algorithm::direct, 72 * kMebibyte, place_ranks({72, 72}, 72));
  Random random(0, "sizes");
  for (Transfer& transfer : transfers)
    transfer.size *= (0.5 + random.uniform()) * (transfer.to.gpu == 0 ? 4 : 1);
  for ([[maybe_unused]] auto round : state)
    benchmark::DoNotOptimize(Topology(system, {}).simulate(transfers));
}
BENCHMARK(uneven_alltoall)->Unit(benchmark::kMillisecond);

void all_reduce(benchmark::State& state) {
  const Fabric fabric(load_system("gb200-nvl72"));
  const int ranks = static_cast<int>(state.range());
  for ([[maybe_unused]] auto round : state)
    benchmark::DoNotOptimize(
        fabric.collective(Collective::all_reduce, kMebibyte, {ranks, 72}, Caller::engine));
}
BENCHMARK(all_reduce)->Arg(8)->Arg(72)->Arg(144)->Arg(100'000);

void dispatch(benchmark::State& state) {
  const Fabric fabric(load_system("gb200-nvl72"));
  const ExpertExchange exchange{.group = {static_cast<int>(state.range()), 72},
                                .tokens = 128,
                                .bytes_per_token = Bytes(7392),
                                .top_k = 8};
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(fabric.dispatch(exchange));
}
BENCHMARK(dispatch)->Arg(72)->Arg(100'000);

void construct(benchmark::State& state) {
  const System system = load_system("gb200-nvl72");
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(Fabric(system));
}
BENCHMARK(construct)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace racktwin
