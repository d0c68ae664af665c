#pragma once

#include <variant>

#include "racktwin/questions/launch_export.hpp"
#include "racktwin/questions/launch_import.hpp"
#include "racktwin/questions/table.hpp"

namespace racktwin {

struct EstimateRequest {
  ServingSetup setup;
  LoadChoice load;
  std::string table;  // in place of all but the system and the engine
  LaunchChoice launch;
  ExportRequest export_to;
};
void declare(Schema& schema, EstimateRequest& request);

struct EstimateResult : ServingResult {
  std::optional<ImportResult> imported;
  std::optional<ExportResult> exported;
};

EstimateResult estimate(const EstimateRequest& request);
// The system and engine stand in for a column that is absent.
AnsweredTable estimate_table(const std::string& path, const std::string& system, const std::string& engine);
std::variant<EstimateResult, AnsweredTable> estimate_one_or_table(const EstimateRequest& request);

}  // namespace racktwin
