#pragma once

#include "racktwin/launch/dialect.hpp"
#include "racktwin/launch/read/leftovers.hpp"
#include "racktwin/launch/shell_reader.hpp"

// Reads a deployment from the commands that start it. Pure: nothing is run, and no file is opened.
namespace racktwin::launch {

inline constexpr std::size_t kLargestText = std::size_t{4} << 20;

// A command, a script, an engine's YAML, an srt-slurm recipe or Kubernetes manifests.
struct Source {
  std::string text;
  std::string origin = "--launch";
};

// What a recipe's benchmark sends.
struct StatedLoad {
  std::optional<LengthRange> input, output;
  std::vector<int> concurrencies;
  std::optional<PerSecond> rate;
  int requests_per_client = 0;
};

struct Launch {
  const Dialect* dialect = nullptr;
  std::string version;  // of the engine, where the launch leaves no doubt
  Deployment deployment;
  // What we hold once for all workers. Where the pools differ, `notes` says whose was taken.
  Worker common;
  std::optional<Worker> prefill;
  std::string router;     // empty without a front end
  std::string gpu;        // as a recipe or a manifest names it
  std::string precision;  // a recipe's label for the checkpoint
  StatedLoad load;
  RecipeSettings recipe;
  Leftovers leftovers;
  std::vector<std::string> notes;
};

// What the user says beside a launch.
struct Beside {
  std::vector<std::string> waved;  // names of settings that are not priced
  std::string version;
};

// Throws InputError, also past the limits on size, nesting and expansion.
Launch read_launch(std::span<const Source> sources, const FileLookup& files, const Beside& beside = {});
// Text that names no other file.
Launch read_launch(std::string_view text, const Beside& beside = {});

}  // namespace racktwin::launch
