#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/terminal.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/format_version.hpp"
#include "racktwin/io/settings.hpp"

namespace racktwin::cli {
namespace {

struct Given {
  const Flag* flag;
  std::string origin;
  std::vector<std::string> values;
};

// As in vLLM, --max_model_len is --max-model-len.
void normalise(std::string& argument) {
  if (!argument.starts_with("--")) return;
  std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
}

std::string key_of(std::string_view name) {
  std::string key = lower_case(name.substr(std::min(name.size(), name.find_first_not_of('-'))));
  std::ranges::replace(key, '_', '-');
  return key;
}

CLI::Option* declare(CLI::App& app, const Flag& flag) {
  if (flag.value_name.empty() && !flag.is_positional())
    return app.add_flag(flag.name)->description(flag.help)->group(flag.group);
  CLI::Option* option = app.add_option(flag.name)->description(flag.help)->type_name(flag.value_name);
  if (flag.is_positional()) return flag.repeatable ? option->expected(1, -1)->allow_extra_args() : option;
  return option->group(flag.group)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

[[noreturn]] void refuse_extra(const std::string& extra, const CommandEntry& command, const Flags& flags) {
  std::vector<std::string> names;
  for (const Flag& flag : flags.all()) {
    if (!flag.is_positional()) names.push_back(flag.name);
  }
  const bool is_flag = extra.starts_with('-');
  const auto nearest = is_flag ? nearest_name(split(extra, '=').front(), names) : std::nullopt;
  throw InputError("{} {}; {}`racktwin {} --help` lists the flags",
                   is_flag ? "unknown flag" : "unexpected argument", quote(extra),
                   nearest ? "did you mean " + *nearest + "? " : "", command.name);
}

// The command line wins over the file.
void add_from_config(const std::string& path, std::vector<Given>& given) {
  const Settings file = Settings::parse(read_text_file(path), path);
  check_format_version(file);
  for (Given& each : given) {
    const std::string key = key_of(each.flag->name);
    std::vector<std::string> values = file.texts(key);
    if (!each.values.empty() || values.empty()) continue;
    each.origin = file.where(key);
    each.values = std::move(values);
  }
  file.reject_unknown_keys();
}

void apply(const Given& given, const CommandEntry& command) {
  const Flag& flag = *given.flag;
  if (flag.required && given.values.empty())
    throw InputError("{} is missing; for example: {}", flag.name, command.example);
  // Of a flag given twice the last value counts, so that a printed command can be varied by appending to it.
  const std::size_t first = flag.repeatable || given.values.empty() ? 0 : given.values.size() - 1;
  for (const std::string& value : std::span(given.values).subspan(first)) {
    with_origin(given.origin, [&] { flag.set(value); });
  }
}

}  // namespace

std::optional<std::vector<Option>> parse_arguments(const DeclaredCommand& declared,
                                                   std::vector<std::string> arguments) {
  const CommandEntry& command = declared.entry;
  const Flags& flags = declared.flags;
  CLI::App app(std::string(command.summary), fmt::format("racktwin {}", command.name));
  app.allow_extras()->footer(fmt::format("Example: {}", command.example));
  app.get_formatter()->column_width(38);
  std::string config;
  app.add_option("--config", config, "A TOML file that holds any of these flags")->type_name("FILE");
  std::vector<CLI::Option*> options;
  for (const Flag& flag : flags.all()) options.push_back(declare(app, flag));

  std::ranges::for_each(arguments, normalise);
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `racktwin {} --help`", error.what(), command.name);
  }
  for (const std::string& extra : app.remaining()) {
    if (extra != "--") refuse_extra(extra, command, flags);
  }

  std::vector<Option> found;
  if (!config.empty()) found.push_back({"config", {config}});
  for (std::size_t at = 0; at < options.size(); ++at) {
    if (!options[at]->results().empty()) found.push_back({flags.all()[at].name, options[at]->results()});
  }
  return found;
}

void apply_options(DeclaredCommand& declared, const std::vector<Option>& options) {
  std::vector<Given> given;
  std::vector<std::string> keys;
  for (const Flag& flag : declared.flags.all()) {
    given.push_back({&flag, flag.name, {}});
    keys.push_back(key_of(flag.name));
  }
  std::string config;
  for (const Option& option : options) {
    const std::string key = key_of(option.name);
    if (const auto found = std::ranges::find(keys, key); found != keys.end()) {
      std::vector<std::string>& values = given[found - keys.begin()].values;
      values.insert(values.end(), option.values.begin(), option.values.end());
    } else if (key != "config") {
      refuse_extra("--" + key, declared.entry, declared.flags);
    } else if (!option.values.empty()) {
      config = option.values.back();
    }
  }
  if (!config.empty()) add_from_config(config, given);
  for (const Given& each : given) {
    apply(each, declared.entry);
    if (!each.values.empty()) declared.common.given.push_back(each.flag->name);
    declared.common.html.note(*each.flag, each.values);
  }
}

}  // namespace racktwin::cli
