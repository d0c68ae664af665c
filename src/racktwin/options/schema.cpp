#include "racktwin/options/schema.hpp"

#include <algorithm>
#include <limits>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/format_version.hpp"

namespace racktwin {
namespace {

using Option = Schema::Option;

void add_arguments(Arguments& arguments, const Option& option, const Schema::Names& values) {
  for (const std::string& value : values) {
    if (option.is_positional()) {
      const auto is_flag = [](const std::string& word) { return word.starts_with("--"); };
      arguments.insert(std::ranges::find_if(arguments, is_flag), value);
    } else if (!option.is_switch()) {
      arguments.insert(arguments.end(), {option.name, value});
    } else if (same_name(value, "true")) {
      arguments.push_back(option.name);
    }
  }
}

}  // namespace

bool Option::is_on() const {
  return !given.empty() && !given.back().empty() && (!is_switch() || same_name(given.back(), "true"));
}

std::string Option::full_help() const {
  const bool has_default = !is_switch() && !is_required && usual.size() == 1 && !usual.front().empty();
  return has_default ? fmt::format("{} (default {})", help, usual.front()) : help;
}

Option& Option::required(Names unless) {
  is_required = true;
  required_unless = std::move(unless);
  return *this;
}

Option& Option::needs(Names any) {
  needed = std::move(any);
  return *this;
}

Option& Option::excludes(Names others) {
  excluded.insert(excluded.end(), others.begin(), others.end());
  return *this;
}

Option& Option::alone(Names but) {
  only_beside = std::move(but);
  only_beside.insert(only_beside.end(), {name, "--json", "--threads", "--config"});
  return *this;
}

Option& Option::same_as(const std::string& other) {
  write = [] { return Names(); };
  return excludes({other});
}

Option& Option::names(std::string folder) {
  builtins = std::move(folder);
  return *this;
}

Option& Option::remote() {
  if (!builtins.empty()) return remote(builtin_names(builtins));
  check_remote = [](const std::string&) {};
  return *this;
}

Option& Option::remote(Names choices) {
  check_remote = [choices = std::move(choices)](const std::string& text) {
    if (std::ranges::count(choices, text) == 0)
      throw InputError("must be built in, since the server reads no files: one of {}", join(choices, ", "));
  };
  return *this;
}

Option& Option::remote_up_to(int most) {
  check_remote = count_within(1, most);
  return *this;
}

void Schema::about(std::string summary, std::string example) {
  summary_ = std::move(summary);
  example_ = std::move(example);
}

Option& Schema::declare(std::string name, std::string label, std::string help) {
  std::string key = fold_name(name);
  return options_.emplace_back(
      Option{std::move(name), std::move(label), std::move(help), group_, std::move(key)});
}

std::function<int(const std::string&)> Schema::count_within(int least, int most) {
  return [=](const std::string& text) { return static_cast<int>(parse_count(text, least, most)); };
}

Option& Schema::toggle(std::string name, std::string help, bool& field) {
  return add(std::move(name), "", std::move(help), field, [](const std::string& text) {
    if (same_name(text, "true") || same_name(text, "false")) return same_name(text, "true");
    throw InputError("{} is neither true nor false", quote(text));
  });
}

Option& Schema::seed(std::uint64_t& field) {
  return add("--seed", "N", "Seed of all random draws", field,
             [](const std::string& text) {
               return static_cast<std::uint64_t>(
                   parse_count(text, 0, std::numeric_limits<std::uint32_t>::max()));
             })
      .remote();
}

void Schema::allow_word(std::string_view name, const std::string& word, bool& field) {
  Option& option = *std::ranges::find(options_, name, &Option::name);
  option.help += "; or " + word;
  option.read = [&field, word, read = option.read](const std::string& text) {
    field = same_name(text, word);
    if (!field) read(text);
  };
  if (!option.check_remote) return;
  option.check_remote = [word, check = option.check_remote](const std::string& text) {
    if (!same_name(text, word)) check(text);
  };
}

void Schema::accept_config() {
  text("--config", "FILE", "A TOML file that holds any of these flags", config_);
}

const Option* Schema::find(std::string_view name) const {
  const auto found = std::ranges::find(options_, fold_name(name), &Option::key);
  return found == options_.end() ? nullptr : &*found;
}

bool Schema::was_given(std::string_view name) const {
  const auto found = std::ranges::find(options_, name, &Option::name);
  return found != options_.end() && !found->given.empty();
}

void Schema::refuse_unknown(std::string_view word) const {
  Names flags;
  for (const Option& option : options_) {
    if (!option.is_positional()) flags.push_back(option.name);
  }
  const bool is_flag = word.starts_with('-');
  const auto nearest = is_flag ? nearest_name(split(word, '=').front(), flags) : std::nullopt;
  throw InputError("{} {}; {}`racktwin {} --help` lists the flags",
                   is_flag ? "unknown flag" : "unexpected argument", quote(word),
                   nearest ? "did you mean " + *nearest + "? " : "", split(example_, ' ').at(1));
}

// What is given beside the file wins over it.
void Schema::add_from_config(const std::string& path, std::vector<std::vector<Given>>& by_option) const {
  const Settings file = Settings::parse(read_text_file(path), path);
  check_format_version(file);
  for (std::size_t at = 0; at < options_.size(); ++at) {
    const Option& option = options_[at];
    if (option.name == "--config") continue;
    const std::string key = keyword_of(option.name);
    const Names texts = file.texts(key);
    if (!by_option[at].empty()) continue;
    for (const std::string& text : texts) by_option[at].push_back({key, text, file.where(key)});
  }
  file.reject_unknown_keys();
}

void Schema::read(const std::vector<Given>& values) {
  std::vector<std::vector<Given>> by_option(options_.size());
  for (const Given& value : values) {
    const auto found = std::ranges::find(options_, fold_name(value.name), &Option::key);
    if (found != options_.end()) {
      by_option[found - options_.begin()].push_back(value);
      if (found->name == "--config") config_ = value.text;
    } else {
      std::string flag =
          "--" + value.name.substr(std::min(value.name.size(), value.name.find_first_not_of('-')));
      std::ranges::replace(flag, '_', '-');
      refuse_unknown(flag);
    }
  }
  if (!config_.empty()) add_from_config(config_, by_option);
  for (std::size_t at = 0; at < options_.size(); ++at) {
    Option& option = options_[at];
    const std::span<const Given> all = by_option[at];
    for (const Given& value : option.is_repeatable || all.empty() ? all : all.last(1)) {
      with_origin(value.origin.empty() ? option.name : value.origin, [&] { option.read(value.text); });
      option.given.push_back(value.text);
    }
  }
  for (const Option& option : options_) check_rules(option);
  for (const auto& step : steps_) step();
}

void Schema::check_rules(const Option& option) const {
  const auto is_given = [&](const std::string& name) { return was_given(name) && find(name)->is_on(); };
  if (!option.is_on()) {
    if (!option.is_required || std::ranges::any_of(option.required_unless, is_given)) return;
    throw InputError("{} is missing; for example: {}", option.name, example_);
  }

  if (!option.needed.empty() && std::ranges::none_of(option.needed, is_given)) {
    Names offered = option.needed;
    std::erase_if(offered, [&](const std::string& name) { return find(name) == nullptr; });
    throw InputError("{} has no effect without {}; leave it out", option.name, join(offered, " or "));
  }
  if (const auto other = std::ranges::find_if(option.excluded, is_given); other != option.excluded.end())
    throw InputError("{} cannot go with {}; give one of them", option.name, *other);
  if (option.only_beside.empty()) return;
  for (const Option& other : options_) {
    if (other.is_on() && std::ranges::count(option.only_beside, other.name) == 0)
      throw InputError("{} has no effect with {}; leave it out", other.name, option.name);
  }
}

Arguments Schema::arguments() const {
  Arguments arguments;
  for (const Option& option : options_) {
    if (!option.write) throw std::logic_error(option.name + " has no written form");
    if (const Names values = option.write(); values != option.usual) add_arguments(arguments, option, values);
  }
  return arguments;
}

Arguments Schema::given_arguments(const Names& omitted) const {
  Arguments arguments;
  for (const Option& option : options_) {
    if (std::ranges::count(omitted, option.name) == 0) add_arguments(arguments, option, option.given);
  }
  return arguments;
}

std::function<double(const std::string&)> number_within(double least, double most,
                                                        double (*parse)(std::string_view)) {
  return [=](const std::string& text) {
    const double number = parse(text);
    if (number >= least && number <= most) return number;
    throw InputError("{} is out of range; give {:g} to {:g}", quote(text), least, most);
  };
}

std::string_view option_of(std::string_view message) {
  return message.starts_with("--") ? message.substr(0, message.find_first_of(": ")) : "";
}

std::string keyword_of(std::string_view option) {
  std::string keyword = lower_case(option.substr(option.starts_with("--") ? 2 : 0));
  std::ranges::replace(keyword, '-', '_');
  return keyword;
}

}  // namespace racktwin
