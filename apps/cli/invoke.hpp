#pragma once

#include <string>
#include <vector>

#include "cli/arguments.hpp"

// Runs any command inside the caller's process. The Python package, the C++ library and the server's planner
// all come in here, so they take the command line's flags and give its JSON.
namespace racktwin::cli {

struct Reply {
  Exit status = Exit::answered;
  std::string json;  // empty if the command stopped before it had a result
  std::string text;  // the readable report, without colour
  // What the command line would write to standard error. Where the status is not `answered`, the last says
  // why.
  std::vector<std::string> warnings;
};

// Safe from several threads at once. Throws only Interrupted.
Reply invoke(std::string_view command, const std::vector<Option>& options);

// The whole of main().
Exit run_command_line(std::vector<std::string> arguments);

}  // namespace racktwin::cli
