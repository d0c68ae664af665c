#pragma once

#include "racktwin/commands/plan.hpp"

namespace racktwin {

// Answers the request on the setup's system. `progress` hears the share of the work that is done.
SystemPlans plan_on_system(const PlanRequest& request, ServingSetup setup, const Workload& load,
                           Loader& loader, const std::function<void(double)>& progress);

}  // namespace racktwin
