#include "racktwin/launch/options.hpp"

#include <algorithm>
#include <cctype>
#include <limits>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/read/yaml.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kMostYamlWork = std::size_t{4} << 20;  // aliases can multiply a small file

constexpr std::string_view kNullMark = "=null";

bool is_named(std::string_view name, Options::Names names) {
  return std::ranges::find(names, name) != names.end();
}

std::optional<bool> truth_of(std::string_view text) {
  const std::string word = lower_case(text);
  if (is_named(word, {"true", "yes", "on", "1"})) return true;
  return is_named(word, {"false", "no", "off", "0"}) ? std::optional(false) : std::nullopt;
}

// The word after a switch is not its value, and may be the model.
bool is_switch(std::string_view spelling) {
  const std::string name = setting_name(spelling);
  const auto openings = {"enable-", "disable-", "no-",  "trust-", "enforce-", "headless",
                         "async-",  "skip-",    "use-", "is-",    "publish-"};
  return spelling == "-ep" ||
         is_named(name, {"language-model-only", "log-requests", "allow-auto-truncate", "sleep-on-idle",
                         "prefill-round-robin-balance"}) ||
         (name != "disable-access-log-for-endpoints" &&
          std::ranges::any_of(openings, [&](const char* start) { return name.starts_with(start); }));
}

// Word processors turn -- into a long dash.
std::string with_plain_dashes(const std::string& text) {
  return text.starts_with("\u2013") || text.starts_with("\u2014") ? "--" + text.substr(3) : text;
}

bool is_flag(std::string_view text) {
  return text.size() > 1 && text[0] == '-' && std::isdigit(static_cast<unsigned char>(text[1])) == 0;
}

std::string first_text(const Words& values) {
  return values.empty() ? "" : values.front().text;
}

}  // namespace

std::string setting_name(std::string_view spelling) {
  std::string name = lower_case(spelling.substr(std::min(spelling.find_first_not_of('-'), spelling.size())));
  std::ranges::replace(name, '_', '-');
  return name;
}

class Options::YamlReader {
 public:
  void read(const YAML::Node& node, const std::string& path, int depth) {
    work_ += 64 + path.size() + (node.IsScalar() ? node.Scalar().size() : 0);
    if (depth > kDeepestYaml || work_ > kMostYamlWork)
      throw InputError("it nests over {} deep, or its aliases multiply; is it the right file?", kDeepestYaml);
    if (node.IsScalar()) {
      const std::string& text = node.Scalar();
      options.entries_.push_back(
          {setting_name(path), path, {{text, is_known || text.find('$') == std::string::npos}}});
    } else if (node.IsNull()) {
      options.entries_.push_back({setting_name(path).append(kNullMark), path, {}, true});
    } else if (node.IsSequence()) {
      for (const YAML::Node& each : node) read(each, path, depth + 1);
    } else if (node.IsMap()) {
      for (const auto& each : node) {
        const std::string& key = each.first.Scalar();
        read(each.second, key == "<<" ? path : fmt::format("{}{}{}", path, path.empty() ? "" : ".", key),
             depth + 1);
      }
    }
  }

  Options options;
  bool is_known = true;  // otherwise a shell has yet to expand some values

 private:
  std::size_t work_ = 0;
};

Options::Options(std::span<const Word> arguments) {
  for (const Word& argument : arguments) {
    const std::string text = with_plain_dashes(argument.text);
    if (is_flag(text)) {
      const std::size_t equals = text.find('=');
      Entry& entry =
          entries_.emplace_back(Entry{setting_name(text.substr(0, equals)), text.substr(0, equals)});
      if (equals != std::string::npos) entry.values.push_back({text.substr(equals + 1), argument.is_known});
      continue;
    }
    // As in ${KEY:+--api-key=$KEY}, the flag is known though its value, or its presence, is not.
    static const Regex kOptional(R"(^\$\{\w+:?\+"?\K--[\w-]+(?=([= ][^ ]+)?"?\}$))");
    if (const auto [from, to] = kOptional.find(text, 0); from < to && !argument.is_known) {
      const std::string flag = text.substr(from, to - from);
      entries_.push_back({setting_name(flag), flag, {argument}});
      continue;
    }
    Entry* last = entries_.empty() || entries_.back().name.empty() ? nullptr : &entries_.back();
    // After a flag's value, a variable may well hold more flags.
    const bool is_value = last != nullptr &&
                          (last->values.empty() || argument.is_known || !text.starts_with('$')) &&
                          (!is_switch(last->spelling) || truth_of(text));
    if (is_value) {
      last->values.push_back(argument);
    } else {
      entries_.push_back({"", text, {argument}});
    }
  }
}

Options Options::from_yaml(const Word& text, const std::string& origin, const std::string& prefix) {
  return with_origin(origin, [&] {
    const std::vector<YAML::Node> documents = load_documents(text.text);
    if (documents.size() > 1) throw InputError("it holds {} YAML documents; give one", documents.size());
    YamlReader reader;
    reader.is_known = text.is_known;
    for (const YAML::Node& root : documents) reader.read(root, prefix, 0);
    return std::move(reader.options);
  });
}

void Options::append(Options later) {
  std::ranges::move(later.entries_, std::back_inserter(entries_));
}

void Options::add_variables(const Variables& variables) {
  for (const auto& [name, value] : variables) entries_.push_back({"$" + setting_name(name), name, {value}});
}

void Options::open_table(Names names) {
  if (!trim(peek(names)).starts_with('{')) return;
  const Entry* entry = take(names);
  if (entry->values.size() > 1)
    throw InputError("{} has spaces in its JSON; put it in single quotes", quote(entry->spelling));
  append(from_yaml(entry->values.front(), quote(entry->spelling), fmt::format("--{}", *names.begin())));
}

Options Options::take_table(std::string_view name) {
  const std::string prefix = fmt::format("{}.", name);
  Options table;
  for (Entry& entry : entries_) {
    if (!entry.name.starts_with(prefix)) continue;
    const std::size_t start = entry.spelling.find_first_not_of('-') + prefix.size();
    table.entries_.push_back({entry.name.substr(prefix.size()),
                              entry.spelling.substr(std::min(start, entry.spelling.size())), entry.values,
                              entry.is_read});
    entry.is_read = true;
  }
  return table;
}

Variables Options::take_variables(std::string_view name) {
  Variables variables;
  for (Setting& setting : take_table(name).unread()) variables[setting.spelling] = std::move(setting.value);
  return variables;
}

bool Options::is_null(std::string_view name) const {
  return has({std::string(name).append(kNullMark)});
}

bool Options::has(Names names) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) { return is_named(entry.name, names); });
}

std::vector<std::string> Options::peek_all(Names names) const {
  std::vector<std::string> texts;
  for (const Entry& entry : entries_) {
    if (!is_named(entry.name, names)) continue;
    for (const Word& value : entry.values) texts.push_back(value.text);
  }
  return texts;
}

std::string Options::peek(Names names) const {
  std::string text;
  for (const Entry& entry : entries_) {
    if (is_named(entry.name, names)) text = first_text(entry.values);
  }
  return text;
}

Options::Entry* Options::take(Names names) {
  Entry* last = nullptr;
  const Entry* overruled = nullptr;
  for (Entry& entry : entries_) {
    if (!is_named(entry.name, names)) continue;
    entry.is_read = true;
    if (last != nullptr && first_text(last->values) != first_text(entry.values)) overruled = last;
    last = &entry;
  }
  if (overruled != nullptr) {
    add_once(notes, fmt::format("{} {} is taken over {} {}", last->spelling, quote(first_text(last->values)),
                                overruled->spelling, quote(first_text(overruled->values))));
  }
  return last;
}

void Options::dismiss(Names names) {
  for (Entry& entry : entries_) entry.is_read = entry.is_read || is_named(entry.name, names);
}

std::optional<Word> Options::word(Names names) {
  Entry* entry = take(names);
  if (entry == nullptr) return std::nullopt;
  if (entry->values.empty()) throw InputError("{} has no value; add one", quote(entry->spelling));
  // It takes one value, and the next word may be the model.
  for (const Word& further : std::span(entry->values).subspan(1))
    entries_.push_back({"", further.text, {further}});
  entry->values.resize(1);
  return entry->values.front();
}

std::optional<Word> Options::take_positional() {
  for (Entry& entry : entries_) {
    if (entry.name.empty() && !entry.values.empty() && !std::exchange(entry.is_read, true))
      return entry.values.front();
  }
  return std::nullopt;
}

std::optional<std::string> Options::text(Names names) {
  const std::optional<Word> value = word(names);
  if (!value) return std::nullopt;
  if (!value->is_known) {
    throw InputError("{} is {}, which only a running shell would know; write the value, or set it at the top",
                     take(names)->spelling, quote(value->text));
  }
  return value->text;
}

std::optional<std::int64_t> Options::large_count(Names names, std::int64_t least, std::int64_t most) {
  const std::optional<std::string> value = text(names);
  if (!value) return std::nullopt;
  return with_origin(take(names)->spelling, [&] { return parse_count(*value, least, most); });
}

std::optional<int> Options::count(Names names, int least, int most) {
  const auto value = large_count(names, least, most);
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

std::optional<double> Options::share(Names names) {
  const std::optional<std::string> value = text(names);
  if (!value) return std::nullopt;
  return with_origin(take(names)->spelling, [&] {
    const double fraction = parse_fraction(*value);
    if (fraction == 0) throw InputError("0 leaves no memory; give a share such as 0.9");
    return fraction;
  });
}

std::optional<int> Options::largest(Names names) {
  std::optional<int> most;
  for (const std::string& text : peek_all(names)) {
    if (text.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
    most = std::max(most.value_or(0), static_cast<int>(with_origin(*names.begin(), [&] {
                      return parse_count(text, 0, std::numeric_limits<int>::max());
                    })));
  }
  dismiss(names);
  return most;
}

std::optional<bool> Options::toggle(std::string_view name) {
  const Entry* entry = take({name, fmt::format("no-{}", name)});
  if (entry == nullptr) return std::nullopt;
  const std::optional<bool> is_on = entry->values.empty() ? true : truth_of(entry->values.front().text);
  if (!is_on)
    throw InputError("{}: {} is neither true nor false", entry->spelling, quote(entry->values.front().text));
  return *is_on == (entry->name == name);
}

std::vector<Setting> Options::unread() const {
  std::vector<Setting> settings;
  for (const Entry& entry : entries_) {
    if (entry.is_read) continue;
    const Word value = entry.values.empty() ? Word{"true"} : entry.values.front();
    if (entry.name.starts_with("no-")) {
      settings.push_back(
          {entry.name.substr(3), entry.spelling, {truth_of(value.text) == true ? "false" : "true"}});
    } else {
      settings.push_back({entry.name, entry.spelling, value});
    }
  }
  return settings;
}

}  // namespace racktwin::launch
