#pragma once

#include "racktwin/planner/question.hpp"

namespace racktwin {

// The plan's load, with the same mean lengths and the long tails of real traffic, cut to what the deployment
// can hold. Empty where the load has tails of its own, or there is no room for any.
std::optional<Workload> with_real_spread(const Service& service, const Plan& plan);

}  // namespace racktwin
