#pragma once

#include <array>

#include "cli/command.hpp"

namespace racktwin::cli {

extern const CommandEntry kListCommand;

extern const CommandEntry kSystemCommand;

extern const CommandEntry kCollectiveCommand;
extern const CommandEntry kCheckCommand;

extern const CommandEntry kModelCommand;

// In the order of --help.
inline constexpr std::array kCommands = {
    &kSystemCommand,
    &kModelCommand,
    &kCollectiveCommand,
    &kCheckCommand,
};

}  // namespace racktwin::cli
