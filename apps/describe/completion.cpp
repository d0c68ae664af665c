#include <fmt/core.h>

#include "describe/formats.hpp"
#include "program.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin::describe {
namespace {

struct Completion {
  std::string flag;  // empty for the command's arguments
  std::string help;
  bool takes_value = true;
  std::string names;  // built-in ones, offered beside files
};

// The arguments come first.
std::vector<Completion> completions_of(const Command& command) {
  std::vector<Completion> all = {{}, {"--help", "List the flags", false}};
  const Question question(command);
  for (const Schema::Option& option : question.schema().options()) {
    const std::string names = join(builtin_names(option.builtins), " ");
    if (option.is_positional()) {
      all.front().names += names;
    } else {
      all.push_back({option.name, option.full_help(), !option.is_switch(), names});
    }
  }
  return all;
}

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

std::string for_zsh(std::string_view text) {
  return escaped(escaped(text, "\\[]:"), "\\\"$`");
}

std::string for_fish(std::string_view text) {
  return escaped(text, "\\'");
}

}  // namespace

std::string bash_completion() {
  std::string commands;
  std::string cases;
  for (const Command& command : all_commands()) {
    commands += fmt::format("{} ", command.name);
    const std::vector<Completion> all = completions_of(command);
    std::string flags;
    std::string values;
    for (const Completion& each : std::span(all).subspan(1)) {
      flags += each.flag + ' ';
      if (each.takes_value) values += fmt::format("        {}) names='{}' ;;\n", each.flag, each.names);
    }
    cases += fmt::format(
        "    {})\n      flags='{}'\n      case $3 in\n{}        *) names='{}' ;;\n      esac ;;\n",
        command.name, flags, values, all.front().names);
  }
  return fmt::format(R"(# shellcheck shell=bash
_racktwin() {{
  local flags names
  if [ "$COMP_CWORD" -eq 1 ]; then
    names='{}'
    flags='--help --version'
  else case ${{COMP_WORDS[1]}} in
{}  esac fi
  [[ $2 == -* ]] && names=$flags
  mapfile -t COMPREPLY < <(compgen -W "$names" -- "$2")
}}
complete -o default -F _racktwin racktwin
)",
                     commands, cases);
}

std::string zsh_completion() {
  std::string commands;
  std::string cases;
  for (const Command& command : all_commands()) {
    commands += fmt::format("    \"{}:{}\"\n", command.name, for_zsh(Question(command).schema().summary()));
    cases += fmt::format("  {}) _arguments", command.name);
    for (const Completion& each : completions_of(command)) {
      const std::string flag = each.flag.empty() ? "" : fmt::format("{}[{}]", each.flag, for_zsh(each.help));
      const std::string action = each.names.empty() ? "_files" : "{compadd " + each.names + "; _files}";
      cases += fmt::format(" \\\n    \"*{}{}\"", flag, each.takes_value ? ":value:" + action : "");
    }
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef racktwin
if (( CURRENT == 2 )); then
  local -a known=(
{}  )
  _describe command known
  return
fi
shift words
(( CURRENT-- ))
case $words[1] in
{}esac
)",
                     commands, cases);
}

std::string fish_completion() {
  std::string text;
  for (const Command& command : all_commands()) {
    text += fmt::format("complete -c racktwin -n __fish_use_subcommand -f -a {} -d '{}'\n", command.name,
                        for_fish(Question(command).schema().summary()));
    for (const Completion& each : completions_of(command)) {
      text += fmt::format("complete -c racktwin -n '__fish_seen_subcommand_from {}'", command.name);
      if (!each.flag.empty()) {
        text += fmt::format(" -l {} -d '{}'{}", each.flag.substr(2), for_fish(each.help),
                            each.takes_value ? " -r" : "");
      }
      text += each.names.empty() ? "\n" : fmt::format(" -a '{}'\n", each.names);
    }
  }
  return text;
}

}  // namespace racktwin::describe
