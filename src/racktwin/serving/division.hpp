#pragma once

#include "racktwin/serving/simulator.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// Of an endless run, into parts that share nothing, so that one stands for all. Replicas are such parts. So
// are aggregated workers in a closed loop, if a client's next request goes to the place that its last one
// left; and, very nearly, shares of huge or crowded pools.
struct EqualParts {
  Cluster part;
  double parts = 1;
};

EqualParts parts_of(const PricedDeployment& priced, const Workload& load, bool is_observed);

}  // namespace racktwin
