#pragma once

#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/serving/measurement.hpp"

namespace racktwin {

// One kind of step in one pool, and its share of all the GPUs' time. For the rest of it they idle.
struct Duty {
  GpuUse use;
  double share = 0;
};

std::vector<Duty> duties_of(const Deployment& deployment, const Measurement& measurement);

Watts mean_gpu_power(const Gpu& gpu, const std::vector<Duty>& duties, Watts cap, const PowerWeights& weights);

// The mean power at the wall of the GPUs in use, with their share of hosts, switches and conversion losses.
Watts serving_power(const PricedDeployment& priced, const Measurement& measurement);

// Gives each step the clock that its own work allows. Throws InputError for a limit out of the GPU's range.
PowerCap serving_cap(const Gpu& gpu, Watts limit);

// For a result's list of assumptions.
inline constexpr const char* kPowerAssumption =
    "GPU power is fitted to runs on HGX servers and MI355X, and five on GB300; the idle draw of hosts and "
    "switches is a guess";

}  // namespace racktwin
