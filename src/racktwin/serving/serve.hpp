#pragma once

#include "racktwin/serving/measurement.hpp"

namespace racktwin {

// Throws InputError for a load that is incomplete, or longer than the model's context.
void check_lengths(const Workload& load, const Model& model);

// Throws Infeasible if the longest request does not fit the deployment. Targets only decide which requests
// count towards goodput. With observers, every replica is simulated; otherwise one may stand for all.
// Without `requests`, a closed loop starts as it would with them, and is measured until it has settled, or
// until `is_hopeless` says so of the whole deployment. An open loop then also cuts its warm-up short if it is
// far past `hoped`.
Measurement serve(const PricedDeployment& priced, const Workload& load, const Targets& targets = {},
                  const std::vector<Observer*>& observers = {}, const Hopeless& is_hopeless = {},
                  const Targets& hoped = {});

// Sends each request at its own time, and runs until all are done.
Measurement serve(const PricedDeployment& priced, ArrivalStream& arrivals, const Targets& targets = {},
                  const std::vector<Observer*>& observers = {});

}  // namespace racktwin
