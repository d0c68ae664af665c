// GPU power = idle + (max - idle) * activity, where over the time that a GPU is busy
//   activity = min(1, base + a * (share of peak arithmetic) + m * (share of peak HBM bandwidth)).
// The three weights are assumptions, chosen to put prefill at 85-100% of the rating and decode at 50-75%.
#include "racktwin/facility/serving_power.hpp"

#include <algorithm>

#include "racktwin/hardware/power.hpp"

namespace racktwin {
namespace {

constexpr double kBusyActivity = 0.3;
constexpr double kArithmeticActivity = 1.1;
constexpr double kMemoryActivity = 0.5;

Watts pool_power(const System& system, const Pool& pool, int replicas, const PoolActivity& activity,
                 Seconds duration) {
  Seconds active;
  for (const PoolActivity::Steps* steps : {&activity.decode_only, &activity.with_prefill}) {
    const Seconds used =
        kArithmeticActivity * steps->work.arithmetic_bound + kMemoryActivity * steps->work.memory_bound;
    active += std::min(steps->time, kBusyActivity * steps->time + used / pool.layout.pp);
  }
  const double share =
      duration > Seconds() ? std::min(1.0, active / (duration * pool.workers * replicas)) : 0;
  const Gpu& gpu = system.gpu;
  return wall_power(system, gpu.idle_power + (gpu.max_power - gpu.idle_power) * share) * pool.gpus() *
         replicas;
}

}  // namespace

Watts serving_power(const Fleet& fleet, const Measurement& measurement) {
  const System& system = fleet.service().platform.system;
  const Deployment& deployment = fleet.deployment();
  Watts power = pool_power(system, deployment.decode.pool, deployment.replicas, measurement.decode,
                           measurement.duration);
  if (deployment.prefill) {
    power += pool_power(system, deployment.prefill->pool, deployment.replicas, measurement.prefill,
                        measurement.duration);
  }
  return power;
}

}  // namespace racktwin
