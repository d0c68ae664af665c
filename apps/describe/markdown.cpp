#include "describe/formats.hpp"
#include "program.hpp"

namespace racktwin::describe {

std::string as_markdown() {
  std::string page = "# Options of every command\n";
  for (const Command& command : all_commands()) {
    const Question question(command);
    const Schema& schema = question.schema();
    page += fmt::format("\n## {}\n\n{}.\n\n    {}\n\n", command.name, schema.summary(), schema.example());
    for (const Schema::Option& option : schema.options())
      page += fmt::format("- `{}{}{}`: {}\n", option.name, option.label.empty() ? "" : " ", option.label,
                          option.full_help());
  }
  return page;
}

}  // namespace racktwin::describe
