#pragma once

#include "racktwin/launch/dialect.hpp"
#include "racktwin/launch/shell_reader.hpp"

// Reads a deployment from the commands that start it. Pure: nothing is run, and no file is opened.
namespace racktwin::launch {

inline constexpr std::size_t kLargestText = std::size_t{4} << 20;

// A command, a script or an engine's YAML.
struct Source {
  std::string text;
  std::string origin = "--launch";
};

struct Launch {
  const Dialect* dialect = nullptr;
  Deployment deployment;
  // What we hold once for all workers. Where the pools differ, `notes` says whose was taken.
  Worker common;
  std::string router;  // empty without a front end
  std::vector<std::string> ignored;
  std::vector<std::string> notes;
};

// Throws InputError, also past the limits on size, nesting and expansion.
Launch read_launch(std::span<const Source> sources, const FileLookup& files);
// Text that names no other file.
Launch read_launch(std::string_view text);

}  // namespace racktwin::launch
