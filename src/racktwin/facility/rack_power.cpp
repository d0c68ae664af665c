#include "racktwin/facility/rack_power.hpp"

#include <algorithm>

namespace racktwin {
namespace {

RackPower parts_of(const System& system, const PartShares& idle, Watts gpu_power, int trays) {
  const Gpu& gpu = system.gpu;
  const Watts range = gpu.max_power - gpu.idle_power;
  const double activity = range > Watts() ? std::clamp((gpu_power - gpu.idle_power) / range, 0.0, 1.0) : 1;
  const auto drawn = [&](double idle_share) { return idle_share + (1 - idle_share) * activity; };
  const double switch_trays =
      1.0 * system.nvlink.switch_trays * system.gpus_per_rack() / system.gpus_per_domain();
  return {.gpus = gpu_power * trays * system.tray.gpus,
          .cpus = system.cpu.power * trays * system.tray.cpus * drawn(idle.cpu),
          .trays = system.tray.other_power * trays * drawn(idle.tray),
          .switches = system.nvlink.switch_tray_power * switch_trays * drawn(idle.switches)};
}

}  // namespace

RackPower rack_power(const System& system, const RackDesign& design, Watts gpu_power, int trays_off) {
  const PowerDesign& supply = design.power;
  RackPower power = parts_of(system, supply.idle, gpu_power, system.trays_per_rack - trays_off);
  const Watts full = parts_of(system, supply.idle, system.gpu.max_power, system.trays_per_rack).parts();
  const double load = power.parts() / full;
  power.conversion = full * (1 / system.supply_efficiency - 1) *
                     (supply.no_load_loss + (1 - supply.no_load_loss) * load * load);
  if (design.liquid) {
    const PartShares& share = design.liquid->to_liquid;
    power.to_liquid =
        power.gpus + power.cpus * share.cpu + power.trays * share.tray + power.switches * share.switches;
  }
  return power;
}

Watts wall_power_per_gpu(const System& system, const RackDesign& design, Watts gpu_power) {
  return rack_power(system, design, gpu_power).wall() / system.gpus_per_rack();
}

Watts gpu_power_within(const System& system, const RackDesign& design, Watts limit, int trays_off) {
  const Gpu& gpu = system.gpu;
  const Watts least = rack_power(system, design, gpu.idle_power, trays_off).parts();
  const Watts most = rack_power(system, design, gpu.max_power, trays_off).parts();
  if (limit >= most) return gpu.max_power;
  if (limit < least) return {};
  return gpu.idle_power + (gpu.max_power - gpu.idle_power) * ((limit - least) / (most - least));
}

}  // namespace racktwin
