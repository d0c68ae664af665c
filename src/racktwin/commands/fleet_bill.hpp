#pragma once

#include "racktwin/commands/fleet_result.hpp"

namespace racktwin {

// Adds who pays what, the power, the hall, the ownership and the growth to a result whose days have been run.
void bill_fleet(const FleetFile& file, FleetResult& result);

}  // namespace racktwin
