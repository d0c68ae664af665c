#pragma once

#include "racktwin/serving/measurement.hpp"

namespace racktwin {

// Throws InputError for a load that is incomplete, or longer than the model's context.
void check_lengths(const Load& load, const Model& model);

inline Lengths typical_lengths(const Load& load) {
  return {load.mean_input(), load.output.mean()};
}

inline Lengths longest_lengths(const Load& load) {
  return {load.longest_input(), load.output.most};
}

// Throws Infeasible if the longest request does not fit the fleet. Targets only decide which requests count
// towards goodput. With observers, every replica is simulated; otherwise one may stand for all.
Measurement serve(const Fleet& fleet, const Load& load, const Targets& targets = {},
                  const std::vector<Observer*>& observers = {});

// Sends each request at its own time, and runs until all are done.
Measurement serve(const Fleet& fleet, ArrivalStream& arrivals, const Targets& targets = {},
                  const std::vector<Observer*>& observers = {});

}  // namespace racktwin
