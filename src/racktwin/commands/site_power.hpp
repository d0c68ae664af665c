#pragma once

#include "racktwin/commands/plan.hpp"

namespace racktwin {

// The best plan under a cap, or under none. `from` and `to` are the shares of the sweep done before and
// after.
using PlanUnderCap = std::function<SystemPlans(std::optional<Watts> cap, double from, double to)>;

// The power cap that makes the most of a site: a lower one slows each GPU, and leaves room for more of them.
CapSweep sweep_caps(const System& system, int budget, Watts site_power, const PlanUnderCap& plan_under);

}  // namespace racktwin
