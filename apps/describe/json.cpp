#include <nlohmann/json.hpp>

#include "describe/formats.hpp"
#include "program.hpp"

namespace racktwin::describe {

std::string as_json() {
  nlohmann::json commands;
  for (const Command& command : all_commands()) {
    const Question question(command);
    const Schema& schema = question.schema();
    nlohmann::json flags;
    for (const Schema::Option& option : schema.options()) {
      flags.push_back({{"name", option.name},
                       {"value", option.label},
                       {"help", option.full_help()},
                       {"repeatable", option.is_repeatable},
                       {"required", option.is_required && option.required_unless.empty()}});
    }
    commands.push_back({{"name", command.name},
                        {"summary", schema.summary()},
                        {"example", schema.example()},
                        {"flags", flags}});
  }
  return commands.dump(2) + '\n';
}

}  // namespace racktwin::describe
