#pragma once

#include "racktwin/commands/fleet_result.hpp"

namespace racktwin {

struct FleetRequest {
  std::string path;
  FleetChoice choice;
  // For every service that gives none of its own.
  std::vector<std::string> systems, prices;
  std::optional<std::int64_t> seed;
  bool simulates_every_request = false;
  bool shows_details = false;
  ExportRequest export_to;
  bool only_seats = false;  // and capacities: no day is run, and nothing is billed
};
void declare(Schema& schema, FleetRequest& request);

FleetResult plan_fleet(const FleetRequest& request);

}  // namespace racktwin
