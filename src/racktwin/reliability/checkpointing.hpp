#pragma once

#include "racktwin/core/units.hpp"

// A job stops at random, every M on average, restarts in R, and goes back to its last checkpoint. It pauses
// for C to write one after each interval T of work. For Poisson stops, which may also strike a checkpoint or
// a restart, one interval takes on average
//   M exp(R / M) (exp((T + C) / M) - 1).
// J. T. Daly, "A higher order estimate of the optimum checkpoint interval for restart dumps", 2006.
namespace racktwin {

struct CheckpointCosts {
  Seconds mean_time_between_stops;
  Seconds checkpoint;  // the pause in the work
  Seconds restart;
};

// Daly's series for the best T. Its first term is Young's sqrt(2 C M).
Seconds best_checkpoint_interval(const CheckpointCosts& costs);

// Time spent on work that is kept, over all time.
double effective_time_ratio(const CheckpointCosts& costs, Seconds interval);

}  // namespace racktwin
