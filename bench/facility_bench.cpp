#include <benchmark/benchmark.h>

#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/facility/heat_plant.hpp"
#include "racktwin/facility/rack_thermal.hpp"

namespace racktwin {
namespace {

// Every rack has a load of its own in every hour.
void year_of_weather(benchmark::State& state) {
  const System system = load_system("gb200-nvl72");
  const RackDesign design = rack_design(system);
  const std::vector<Weather> year = synthetic_year({12}, {{35}, 0.4});
  const auto racks = static_cast<std::size_t>(state.range(0));
  const auto load_at = [&](std::size_t hour) {
    ItLoad load;
    for (std::size_t rack = 0; rack < racks; ++rack) {
      const RackPower power =
          rack_power(system, design, Watts(static_cast<double>(200 + (37 * hour + 11 * rack) % 1000)));
      load.to_liquid += power.to_liquid;
      load.to_air += power.to_air();
    }
    return load;
  };
  while (state.KeepRunning())
    benchmark::DoNotOptimize(mean_plant_draw({.cooler = Cooler::evaporative}, year, load_at));
}
BENCHMARK(year_of_weather)->Arg(1000)->Unit(benchmark::kMillisecond);

void hour_of_transient(benchmark::State& state) {
  const System system = load_system("gb200-nvl72");
  RackThermal rack(system, rack_design(system), system.gpu.idle_power);
  while (state.KeepRunning()) {
    for (int second = 0; second < 3600; ++second) rack.advance(kSecond, Watts(second % 2 == 0 ? 1200 : 500));
    benchmark::DoNotOptimize(rack.gpu());
  }
}
BENCHMARK(hour_of_transient)->Unit(benchmark::kMillisecond);

void capping_a_step(benchmark::State& state) {
  const Gpu gpu = load_system("gb200-nvl72").gpu;
  StepTime step{.memory_bound = Seconds(0.3), .arithmetic_bound = Seconds(0.5)};
  step.by_work.front() = kSecond;
  while (state.KeepRunning()) benchmark::DoNotOptimize(clock_under_cap(gpu, Watts(800), step));
}
BENCHMARK(capping_a_step);

}  // namespace
}  // namespace racktwin
