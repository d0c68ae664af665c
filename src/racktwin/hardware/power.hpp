#pragma once

#include "racktwin/hardware/system.hpp"

namespace racktwin {

// One GPU's share of the power at the wall, when the GPU itself draws `gpu_power`.
// CPUs, trays and switches are counted at their rated power.
Watts wall_power(const System& system, Watts gpu_power);

}  // namespace racktwin
