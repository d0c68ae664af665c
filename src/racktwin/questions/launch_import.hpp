#pragma once

#include "racktwin/questions/serving_setup.hpp"

namespace racktwin {

struct ImportResult {
  Arguments argv;  // of the estimate that asks the same without the launch
  std::vector<std::string> ignored;
  std::vector<std::string> notes;
};

// Fills in the setup's model, engine, deployment and settings, but for what the schema was given beside the
// launch. Each launch is the text itself, or the path of a file or of an exported folder.
ImportResult import_launch(const std::vector<std::string>& launches, const Schema& schema,
                           ServingSetup& setup);

}  // namespace racktwin
