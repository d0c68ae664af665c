#pragma once

#include "racktwin/planner/question.hpp"

namespace racktwin {

// Rates are tried on one ladder, and have three digits for each replica.
inline constexpr double kRung = 1.01;
PerSecond rate_on_rung(int rung, int replicas);
// The lowest rung with at least this rate.
int rung_of(PerSecond rate, int replicas);
Workload at_rate(Workload load, PerSecond rate);

}  // namespace racktwin
