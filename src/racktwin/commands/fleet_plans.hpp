#pragma once

#include "racktwin/commands/fleet_racks.hpp"

namespace racktwin {

inline constexpr const char* kFleetProgress = "Planning the fleet";

inline fleet::Sized sized_as(const PlanReport& plan) {
  return {plan.question.service, plan.deployment, plan.load, plan.targets};
}

// What is wrong with a service shows here, before any search. Its systems are added to `racks`.
Workload load_of(const ServiceEntry& entry, bool is_lone, std::vector<FleetRacks>& racks, Loader& loader);
// For each service, on each of its systems.
std::vector<std::vector<SystemPlans>> plan_services(std::span<const ServiceEntry> entries,
                                                    std::span<const Workload> loads, Loader& loader);
fleet::DayFiller plan_filler(const FillerEntry& entry, const std::vector<FleetRacks>& racks,
                             const fleet::Rules& rules, Loader& loader);

// Aggregated workers, and replicas of half the load, come in smaller blocks than the best plan may.
std::vector<PlanReport> plans_near(const PlanRequest& request, const PlanReport& best);

// Within `room`, the GPUs of each domain: the cheapest plan for the whole load, or the one that carries the
// most.
enum class Aim { whole_load, most_load };
std::optional<Plan> plan_within(const PlanRequest& request, const PlanReport& best, std::vector<int> room,
                                Aim aim);
// The deployment, under the load that `best` is for.
PlanReport in_place_of(const PlanRequest& request, const PlanReport& best, const Deployment& deployment);

}  // namespace racktwin
