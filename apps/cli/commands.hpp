#pragma once

#include <array>

#include "cli/command.hpp"

namespace racktwin::cli {

extern const CommandEntry kListCommand;

extern const CommandEntry kSystemCommand;

extern const CommandEntry kModelCommand;

// In the order of --help.
inline constexpr std::array kCommands = {
    &kSystemCommand,
    &kModelCommand,
};

}  // namespace racktwin::cli
