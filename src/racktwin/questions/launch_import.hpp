#pragma once

#include "racktwin/launch/read/leftovers.hpp"
#include "racktwin/launch/worker.hpp"
#include "racktwin/questions/serving_setup.hpp"

namespace racktwin {

struct ImportResult {
  Arguments argv;  // of the command that asks the same without the launch
  std::vector<std::string> served_names;
  launch::Leftovers leftovers;
  std::vector<std::string> notes;
  launch::RecipeSettings recipe;  // empty unless its workers are still the recipe's own
};

struct LaunchChoice {
  // Each is the text itself, or the path of a file or of an exported folder.
  std::vector<std::string> sources;
  std::vector<std::string> waved;
  std::optional<ImportResult> imported;  // once they are in the setup
};

// --launch, after the pools that it stands for. Once the options are read, it fills in the setup, and the
// load if there is one to fill, but for what was given beside it.
void declare_launch(Schema& schema, LaunchChoice& choice, ServingSetup& setup, LoadChoice* load = nullptr);

// What one launch says, with nothing given beside it. Nothing is priced.
struct LaunchedSetup {
  ServingSetup setup;
  LoadChoice load;
  ImportResult imported;
};
LaunchedSetup import_launch(const std::string& source);

// A launch runs with what it says, and the engine's own limits for the rest, where we would tune them.
ServingSetup as_launched(ServingSetup setup, const Workload& load, Loader& loader,
                         RunClock clock = RunClock::of_the_load);

}  // namespace racktwin
