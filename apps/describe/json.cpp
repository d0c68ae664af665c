#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "describe/formats.hpp"

namespace racktwin::describe {

std::string as_json() {
  nlohmann::json commands;
  for (const cli::CommandEntry* entry : cli::kCommands) {
    const cli::DeclaredCommand declared(*entry);
    nlohmann::json flags;
    for (const cli::Flag& flag : declared.flags.all()) {
      flags.push_back({{"name", flag.name},
                       {"value", flag.value_name},
                       {"help", flag.help},
                       {"repeatable", flag.repeatable},
                       {"required", flag.required}});
    }
    commands.push_back(
        {{"name", entry->name}, {"summary", entry->summary}, {"example", entry->example}, {"flags", flags}});
  }
  return commands.dump(2) + '\n';
}

}  // namespace racktwin::describe
