#pragma once

#include "racktwin/api/estimate.hpp"
#include "racktwin/api/plan.hpp"
#include "racktwin/api/train.hpp"

namespace racktwin {

struct ExportRequest {
  std::string folder;
  bool overwrites = false;
};

struct ExportResult {
  std::string folder;
  std::string written_for;  // the engine and its version
  std::vector<std::string> files;
  std::vector<std::string> caveats;  // where the files depart from what was priced
};

// Each writes the files that launch a command's answer on its first system.
ExportResult export_launch(const ExportRequest& to, const EstimateRequest& request,
                           const EstimateResult& result);
ExportResult export_launch(const ExportRequest& to, const TrainRequest& request, const TrainResult& result);
// Nothing where no plan meets the targets.
std::optional<ExportResult> export_launch(const ExportRequest& to, const PlanRequest& request,
                                          const PlanResult& result);

}  // namespace racktwin
