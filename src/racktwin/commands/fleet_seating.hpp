#pragma once

#include "racktwin/commands/fleet_plans.hpp"

namespace racktwin {

// What a service has asked for beyond its load.
struct Reserves {
  bool headroom = false;
  bool spares = false;

  bool any() const { return headroom || spares; }
};

struct SeatedService {
  // Where it has no seats, the plan that it would have. Empty if there is none.
  std::optional<PlanReport> plan;
  std::string best;  // `plan`'s own deployment
  int gpus_needed = 0;

  std::string refusal;
  bool is_cut = false;  // to the room that was left
  Reserves lost;        // to that cut
};

struct FleetSeating {
  std::vector<FleetRacks> racks;
  std::vector<SeatedService> services;
  std::vector<fleet::DayFiller> fillers;
  fleet::Floor floor;
  bool is_exhaustive = true;
};

// Plans each service and filler, and seats the services in the cheapest racks, or by priority in those given.
FleetSeating seat_fleet(const FleetFile& file, const fleet::Rules& rules, Loader& loader);

}  // namespace racktwin
