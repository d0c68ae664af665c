#include "racktwin/hardware/power.hpp"

namespace racktwin {

Watts wall_power(const System& system, Watts gpu_power) {
  const Watts host = (system.cpu.power * system.tray.cpus + system.tray.other_power) / system.tray.gpus;
  const Watts switches =
      system.nvlink.switch_tray_power * system.nvlink.switch_trays / system.gpus_per_domain();
  return (gpu_power + host + switches) / system.supply_efficiency;
}

}  // namespace racktwin
