#pragma once

#include <array>

#include "cli/command.hpp"

namespace racktwin::cli {

extern const CommandEntry kPlanCommand;
extern const CommandEntry kEstimateCommand;
extern const CommandEntry kReplayCommand;
extern const CommandEntry kUpCommand;
extern const CommandEntry kUiCommand;
extern const CommandEntry kListCommand;
extern const CommandEntry kClaimsCommand;
extern const CommandEntry kSystemCommand;
extern const CommandEntry kAvailabilityCommand;
extern const CommandEntry kCollectiveCommand;
extern const CommandEntry kCheckCommand;
extern const CommandEntry kModelCommand;
extern const CommandEntry kSiteCommand;
extern const CommandEntry kCostCommand;
extern const CommandEntry kTrainCommand;
extern const CommandEntry kJobCommand;
extern const CommandEntry kRunCommand;
extern const CommandEntry kPrecisionCommand;
extern const CommandEntry kValidateCommand;
extern const CommandEntry kCalibrateCommand;

// In the order of --help.
inline constexpr std::array kCommands = {
    &kPlanCommand,      &kEstimateCommand, &kReplayCommand, &kUpCommand,           &kUiCommand,
    &kTrainCommand,     &kJobCommand,      &kRunCommand,    &kPrecisionCommand,    &kCollectiveCommand,
    &kCheckCommand,     &kSiteCommand,     &kCostCommand,   &kAvailabilityCommand, &kValidateCommand,
    &kCalibrateCommand, &kClaimsCommand,   &kModelCommand,  &kSystemCommand,       &kListCommand,
};

// Throws InputError, with the nearest name.
const CommandEntry& find_command(std::string_view name);

// A command with its own flags and the common ones, whose setters fill it.
struct DeclaredCommand {
  explicit DeclaredCommand(const CommandEntry& of);
  DeclaredCommand(const DeclaredCommand&) = delete;

  const CommandEntry& entry;
  std::unique_ptr<Command> command;
  Flags flags;
  Common common;
};

}  // namespace racktwin::cli
