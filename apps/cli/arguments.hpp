#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"

namespace racktwin::cli {

// Gives `arguments`, and then what their --config file adds, to the setters of `flags`.
// Returns the names of those that were set, or nothing if it printed the command's help instead.
std::optional<std::vector<std::string>> apply_arguments(const CommandEntry& command, const Flags& flags,
                                                        std::vector<std::string> arguments);

}  // namespace racktwin::cli
