#pragma once

#include <cmath>

#include "racktwin/planner/trials.hpp"

// Finds how far a deployment can be pushed, in few trials.
namespace racktwin {

// Of TPOT against the load, until two trials have shown it.
inline constexpr double kUsualElasticity = 0.5;

// The largest of 0 to `most` for which `passes` holds, where it holds for 0 and, once it fails, keeps
// failing.
int furthest(int most, const std::function<bool(int)>& passes);

// Trials that get harder from step 0 to `most`, by more arrivals or fewer workers.
struct Slope {
  int most = 0;
  double growth = 0;  // of the logarithm of each worker's load, in a step
  std::function<std::pair<Deployment, Workload>(int step)> at;
};

// The last step that passes a glance, where step 0 has, or the best so far once the trials have cost so much.
int last_glimpsed(Trials& trials, const Slope& slope, double most_cost = HUGE_VAL);
// The last step that is confirmed, of those up to `glimpsed`.
std::optional<int> last_confirmed(Trials& trials, const Slope& slope, int glimpsed);

// The slope of rates from `least` to below `most`, in strides of so many rungs.
Slope slope_of_rates(const Deployment& deployment, const Workload& load, PerSecond least, PerSecond most,
                     int stride);

// The highest rate that one deployment is confirmed at, looking up from the load's own.
std::optional<PerSecond> highest_rate(Trials& trials, const Deployment& deployment, const Workload& load);
// The same by glances in long strides, looking down from the load's own.
std::optional<PerSecond> rough_rate_within(Trials& trials, const Deployment& deployment,
                                           const Workload& load);

}  // namespace racktwin
