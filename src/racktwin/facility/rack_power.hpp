#pragma once

#include "racktwin/facility/rack_design.hpp"

// A rack's power, summed from its parts. CPUs, trays and switches rise from their idle share to their rating
// as the GPUs rise from idle to theirs. At load x, conversion loses L * (n + (1 - n) * x^2), where L is the
// loss in shelves and busbar at full load and n its no-load share.
namespace racktwin {

struct RackPower {
  Watts gpus, cpus, trays, switches;
  Watts conversion;
  Watts to_liquid;

  Watts parts() const { return gpus + cpus + trays + switches; }
  Watts wall() const { return parts() + conversion; }
  Watts to_air() const { return wall() - to_liquid; }
};

// `gpu_power` is the mean of one GPU. `trays_off` compute trays draw nothing.
RackPower rack_power(const System& system, const RackDesign& design, Watts gpu_power, int trays_off = 0);

// One GPU's share of the rack's power at the wall.
Watts wall_power_per_gpu(const System& system, const RackDesign& design, Watts gpu_power);

// The most that each GPU may draw for the parts to take no more than `limit`. Zero if idling takes more.
Watts gpu_power_within(const System& system, const RackDesign& design, Watts limit, int trays_off = 0);

}  // namespace racktwin
