#pragma once

#include "racktwin/entry/command.hpp"

namespace racktwin::cli {

// Reads the arguments as one of the commands, and prints its answer.
Exit run_command_line(std::span<const Command> commands, Arguments arguments);

}  // namespace racktwin::cli
