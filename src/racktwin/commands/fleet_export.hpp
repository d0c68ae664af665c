#pragma once

#include "racktwin/commands/fleet_result.hpp"

namespace racktwin {

ExportResult export_fleet(const ExportRequest& to, const FleetResult& result);

}  // namespace racktwin
