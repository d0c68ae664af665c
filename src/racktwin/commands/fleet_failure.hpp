#pragma once

#include "racktwin/commands/fleet_result.hpp"

namespace racktwin {

// Takes the failed parts out of the seating, or else shows on a copy what the spares are for.
void fail_fleet(const FleetFile& file, FleetSeating& seating, FleetResult& result);

}  // namespace racktwin
