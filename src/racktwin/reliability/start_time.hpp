#pragma once

#include <algorithm>

#include "racktwin/reliability/failure_rates.hpp"
#include "racktwin/serving/priced_deployment.hpp"

namespace racktwin {

// From finding working GPUs until serving. Each tray reads its own ranks' weights, and all read at once.
inline Seconds start_time(const ServingRecovery& recovery, const WorkerModel& worker) {
  const int ranks = std::min(worker.layout().gpus(), worker.service().platform.system.tray.gpus);
  return recovery.engine_start +
         (worker.memory().weights + worker.memory().scales) * ranks / recovery.load_bandwidth;
}

// In the order of Deployment::pools.
inline std::vector<Seconds> start_times(const ServingRecovery& recovery, const PricedDeployment& priced) {
  std::vector<Seconds> times(priced.pools().size());
  std::ranges::transform(priced.pools(), times.begin(),
                         [&](const WorkerModel& pool) { return start_time(recovery, pool); });
  return times;
}

}  // namespace racktwin
