#pragma once

#include "racktwin/planner/trials.hpp"

namespace racktwin {

// Rates are tried on one ladder, in rungs of 1%, and have three digits for each replica.
PerSecond rate_on_rung(int rung, int replicas);
// The lowest rung with at least this rate.
int rung_of(PerSecond rate, int replicas);
Workload at_rate(Workload load, PerSecond rate);

// Without `confirms`, a glance decides.
struct Care {
  bool confirms = true;
  int stride = 1;  // in rungs, or in hundredths of a pool
};

// How many of `most` steps hold, where step 0 has passed a glance. Empty if not even that one does.
std::optional<int> steps_that_hold(Trials& trials, Care care, int most,
                                   const std::function<std::pair<Deployment, Workload>(int)>& at);

// The highest rate that one deployment is confirmed at, looking from the load's own. Empty if it holds at
// none.
std::optional<PerSecond> highest_rate(Trials& trials, const Deployment& deployment, const Workload& load);

}  // namespace racktwin
