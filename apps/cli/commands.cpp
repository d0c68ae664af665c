#include "cli/commands.hpp"

#include <algorithm>
#include <limits>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

// Each has a view of the same name in web/src/reports.
constexpr std::array kWithReports = {&kPlanCommand,      &kEstimateCommand,   &kReplayCommand,
                                     &kTrainCommand,     &kCollectiveCommand, &kSiteCommand,
                                     &kPrecisionCommand, &kValidateCommand};

}  // namespace

const CommandEntry& find_command(std::string_view name) {
  std::vector<std::string> names;
  names.reserve(kCommands.size());
  for (const CommandEntry* entry : kCommands) names.emplace_back(entry->name);
  return *kCommands[find_name("command", name, names)];
}

DeclaredCommand::DeclaredCommand(const CommandEntry& of) : entry(of), command(of.make()) {
  command->declare(flags);
  flags.group("Output");
  flags.toggle("--json", "Print one JSON object", common.json);
  if (std::ranges::find(kWithReports, &entry) != kWithReports.end()) common.html.declare(flags, entry.name);
  flags.add("--seed", "N", "Seed of all random draws (default 0)", [this](const std::string& value) {
    common.seed = parse_count(value, 0, std::numeric_limits<std::uint32_t>::max());
  });
  flags.count("--threads", "Threads to use (default: all cores); results do not depend on it", common.threads,
              1, 1024);
}

}  // namespace racktwin::cli
