#include "racktwin/facility/serving_power.hpp"

#include <algorithm>

namespace racktwin {

std::vector<Duty> duties_of(const Deployment& deployment, const Measurement& measurement) {
  std::vector<Duty> duties;
  if (measurement.duration <= Seconds()) return duties;
  for (const PoolSettings& pool : deployment.pools) {
    const Layout& layout = pool.pool.layout;
    const PoolActivity& activity = measurement.of(pool.role);
    for (const PoolActivity::Steps* steps : {&activity.decode_only, &activity.with_prefill}) {
      const Seconds working = std::min(steps->time, steps->work.total() / layout.pp);
      duties.push_back({gpu_use(steps->work, working * layout.pp),
                        working / measurement.duration * layout.gpus() / deployment.gpus()});
    }
  }
  return duties;
}

// A step that the cap slowed would draw more than the cap at full voltage, so the lesser of the two is right.
Watts mean_gpu_power(const Gpu& gpu, const std::vector<Duty>& duties, Watts cap,
                     const PowerWeights& weights) {
  Watts power = gpu.idle_power;
  for (const Duty& duty : duties)
    power += (std::min(cap, gpu_power(gpu, duty.use, 1, weights)) - gpu.idle_power) * duty.share;
  return std::min(cap, power);
}

Watts serving_power(const PricedDeployment& priced, const Measurement& measurement) {
  const System& system = priced.service().platform.system;
  const std::optional<PowerCap>& cap = priced.service().options.power_cap;
  const Watts each =
      mean_gpu_power(system.gpu, duties_of(priced.deployment(), measurement),
                     cap ? cap->limit : system.gpu.max_power, fitted_power_weights(system.gpu));
  return wall_power_per_gpu(system, rack_design(system), each) * priced.deployment().gpus();
}

PowerCap serving_cap(const Gpu& gpu, Watts limit) {
  check_power_cap(gpu, limit);
  return {limit,
          [gpu, limit](const StepTime& step) { return slowed(step, clock_under_cap(gpu, limit, step)); }};
}

}  // namespace racktwin
