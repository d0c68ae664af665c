#pragma once

#include "racktwin/api/command_line.hpp"
#include "racktwin/api/estimate.hpp"
#include "racktwin/planner/question.hpp"

namespace racktwin {

struct ImportRequest {
  // Each is the text itself, or the path of a file or of an exported folder.
  std::vector<std::string> launches;
  // What the user set beside the launch wins over it: these flags, and these limits.
  std::vector<std::string> given;
  FixedLimits limits;
  int replicas = 1;
};

struct ImportResult {
  Arguments argv;  // of the estimate that asks the same without the launch
  std::vector<std::string> ignored;
  std::vector<std::string> notes;
};

// Fills in the request's model, engine, deployment and settings.
ImportResult import_launch(const ImportRequest& request, EstimateRequest& estimate);

Arguments arguments_of(const EstimateRequest& request);

}  // namespace racktwin
