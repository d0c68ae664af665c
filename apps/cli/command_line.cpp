#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include "cli/progress_line.hpp"
#include "cli/terminal.hpp"

namespace racktwin::cli {
namespace {

// As in vLLM, --max_model_len is --max-model-len.
void normalise(std::string& argument) {
  if (!argument.starts_with("--")) return;
  std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
}

CLI::Option* add_flag(CLI::App& app, const Schema::Option& option) {
  if (option.is_switch())
    return app.add_flag(option.name)->description(option.full_help())->group(option.group);
  CLI::Option* flag = app.add_option(option.name)->description(option.full_help())->type_name(option.label);
  if (option.is_positional()) return option.is_repeatable ? flag->expected(1, -1)->allow_extra_args() : flag;
  return flag->group(option.group)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

// Empty if it printed the command's help instead.
std::optional<std::vector<Given>> read_flags(std::string_view command, const Schema& schema,
                                             Arguments arguments) {
  CLI::App app(schema.summary(), fmt::format("racktwin {}", command));
  app.allow_extras()->footer("Example: " + schema.example());
  app.get_formatter()->column_width(38);
  std::vector<CLI::Option*> flags;
  for (const Schema::Option& option : schema.options()) flags.push_back(add_flag(app, option));

  std::ranges::for_each(arguments, normalise);
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `racktwin {} --help`", error.what(), command);
  }
  for (const std::string& extra : app.remaining()) {
    if (extra != "--") schema.refuse_unknown(extra);
  }
  std::vector<Given> given;
  for (std::size_t at = 0; at < flags.size(); ++at) {
    for (const std::string& text : flags[at]->results()) given.push_back({schema.options()[at].name, text});
  }
  return given;
}

std::string overview(std::span<const Command> commands) {
  TextTable table("ll");
  for (const Command& command : commands)
    table.row({std::string(command.name), Question(command).schema().summary()});
  return fmt::format(
      "racktwin: NVIDIA's GB200 NVL72 rack as software\n\nUsage: racktwin COMMAND [FLAGS]\n\n{}\nExample: "
      "{}\n"
      "`racktwin COMMAND --help` lists a command's flags.\n",
      table.text(), Question(commands.front()).schema().example());
}

}  // namespace

Exit run_command_line(std::span<const Command> commands, Arguments arguments) {
  const Recipient terminal{print, warn};
  const ProgressLine progress;
  return reporting_errors(terminal, [&] {
    if (arguments.size() > 1 && arguments.front() == "help") arguments = {arguments[1], "--help"};
    const std::string first = arguments.empty() ? "--help" : arguments.front();
    if (first == "--help" || first == "-h" || first == "help" || first == "--version") {
      print(first == "--version" ? "racktwin " RACKTWIN_VERSION "\n" : overview(commands));
      return Exit::answered;
    }
    const Command& command = find_command(commands, first);
    Question question(command);
    const auto given = read_flags(command.name, question.schema(), {arguments.begin() + 1, arguments.end()});
    return given ? question.ask(*given, terminal) : Exit::answered;
  });
}

}  // namespace racktwin::cli
