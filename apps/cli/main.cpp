#include <algorithm>
#include <limits>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

void print_overview() {
  print("racktwin: NVIDIA's GB200 NVL72 rack as software\n\nUsage: racktwin COMMAND [FLAGS]\n\n");
  TextTable table("ll");
  for (const CommandEntry* entry : kCommands)
    table.row({std::string(entry->name), std::string(entry->summary)});
  print(table.text());
  print(fmt::format("\nExample: {}\n`racktwin COMMAND --help` lists a command's flags.\n",
                    kCommands.front()->example));
}

void declare_common(Flags& flags, Common& common) {
  flags.group("Output");
  flags.toggle("--json", "Print one JSON object", common.json);
  flags.add("--seed", "N", "Seed of all random draws (default 0)", [&](const std::string& value) {
    common.seed = parse_count(value, 0, std::numeric_limits<std::uint32_t>::max());
  });
  flags.add("--threads", "N", "Threads to use (default: all cores); results do not depend on it",
            [](const std::string& value) { limit_threads(static_cast<int>(parse_count(value, 1, 1024))); });
}

Exit run(std::vector<std::string> arguments) {
  if (arguments.size() > 1 && arguments.front() == "help") arguments = {arguments[1], "--help"};
  const std::string first = arguments.empty() ? "--help" : arguments.front();
  if (first == "--help" || first == "-h" || first == "help") {
    print_overview();
    return Exit::answered;
  }
  if (first == "--version") {
    print("racktwin " RACKTWIN_VERSION "\n");
    return Exit::answered;
  }
  std::vector<std::string> names;
  names.reserve(kCommands.size());
  for (const CommandEntry* entry : kCommands) names.emplace_back(entry->name);
  const CommandEntry& entry = *kCommands[find_name("command", first, names)];

  const std::unique_ptr<Command> command = entry.make();
  Flags flags;
  Common common;
  command->declare(flags);
  declare_common(flags, common);
  arguments.erase(arguments.begin());
  auto given = apply_arguments(entry, flags, std::move(arguments));
  if (!given) return Exit::answered;
  common.given = std::move(*given);
  return command->run(common);
}

Exit report(Exit status, std::string message) {
  std::ranges::replace(message, '\n', ' ');
  warn(message);
  return status;
}

Exit run_and_report(std::vector<std::string> arguments) {
  try {
    return run(std::move(arguments));
  } catch (const InputError& error) {
    return report(Exit::bad_input, error.what());
  } catch (const Infeasible& error) {
    return report(Exit::answer_is_no, error.what());
  } catch (const std::exception& error) {
    return report(Exit::our_bug, fmt::format("internal error, please report it: {}", error.what()));
  }
}

}  // namespace
}  // namespace racktwin::cli

int main(int argc, char** argv) {
  return static_cast<int>(racktwin::cli::run_and_report({argv + 1, argv + argc}));
}
