#include "racktwin/launch/options.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kLargestYaml = std::size_t{256} << 10;
constexpr int kDeepestYaml = 32;
constexpr std::size_t kMostYamlWork = std::size_t{4} << 20;  // aliases can multiply a small file

std::string name_of(std::string_view spelling) {
  std::string name = lower_case(spelling.substr(std::min(spelling.find_first_not_of('-'), spelling.size())));
  std::ranges::replace(name, '_', '-');
  return name;
}

bool is_named(std::string_view name, Options::Names names) {
  return std::ranges::find(names, name) != names.end();
}

std::optional<bool> truth_of(std::string_view text) {
  const std::string word = lower_case(text);
  if (is_named(word, {"true", "yes", "on", "1"})) return true;
  return is_named(word, {"false", "no", "off", "0"}) ? std::optional(false) : std::nullopt;
}

// The word after a switch is not its value, and may be the model.
bool is_switch(std::string_view name) {
  const auto openings = {"enable-", "disable-", "no-", "trust-", "enforce-", "headless", "async-"};
  return std::ranges::any_of(openings, [&](const char* start) { return name.starts_with(start); });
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

class Options::YamlReader {
 public:
  void read(const YAML::Node& node, const std::string& path, int depth) {
    work_ += 64 + path.size() + (node.IsScalar() ? node.Scalar().size() : 0);
    if (depth > kDeepestYaml || work_ > kMostYamlWork)
      throw InputError("it nests over {} deep, or its aliases multiply; is it the right file?", kDeepestYaml);
    if (node.IsScalar()) {
      options.entries_.push_back({name_of(path), path, {{node.Scalar()}}});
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

 private:
  std::size_t work_ = 0;
};

Options::Options(std::span<const Word> arguments) {
  for (const Word& argument : arguments) {
    const std::string text = with_plain_dashes(argument.text);
    if (is_flag(text)) {
      const std::size_t equals = text.find('=');
      Entry& entry = entries_.emplace_back(Entry{name_of(text.substr(0, equals)), text.substr(0, equals)});
      if (equals != std::string::npos) entry.values.push_back({text.substr(equals + 1), argument.is_known});
      continue;
    }
    Entry* last = entries_.empty() || entries_.back().name.empty() ? nullptr : &entries_.back();
    // After a flag's value, a variable may well hold more flags.
    const bool is_value = last != nullptr &&
                          (last->values.empty() || argument.is_known || !text.starts_with('$')) &&
                          (!is_switch(last->name) || truth_of(text));
    if (is_value) {
      last->values.push_back(argument);
    } else {
      entries_.push_back({"", text, {argument}});
    }
  }
}

Options Options::from_yaml(std::string_view text, const std::string& origin, const std::string& prefix) {
  return with_origin(origin, [&] {
    if (text.size() > kLargestYaml) throw InputError("it is over 256 KiB; is it the right file?");
    // The parser recurses, and takes quadratic time over open brackets.
    int depth = 0;
    for (const char letter : text) {
      depth = std::max(0, depth + (letter == '[' || letter == '{') - (letter == ']' || letter == '}'));
      if (depth > kDeepestYaml)
        throw InputError("it nests over {} deep; is it the right file?", kDeepestYaml);
    }
    try {
      const YAML::Node root = YAML::Load(plain_settings(text));
      if (!root.IsMap() && !root.IsNull()) throw InputError("it holds no keys; write them as in key: value");
      YamlReader reader;
      reader.read(root, prefix, 0);
      return std::move(reader.options);
    } catch (const YAML::Exception& error) {
      throw InputError("line {} is not valid YAML or JSON: {}", error.mark.line + 1, quote(error.msg));
    }
  });
}

void Options::append(Options later) {
  std::ranges::move(later.entries_, std::back_inserter(entries_));
}

void Options::open_table(Names names) {
  const Entry* entry = take(names);
  if (entry == nullptr) return;
  if (entry->values.size() > 1)
    throw InputError("{} has spaces in its JSON; put it in single quotes", quote(entry->spelling));
  append(from_yaml(first_text(entry->values), quote(entry->spelling), fmt::format("--{}", *names.begin())));
}

Options Options::take_table(std::string_view name) {
  const std::string prefix = fmt::format("{}.", name);
  Options table;
  for (Entry& entry : entries_) {
    if (!entry.name.starts_with(prefix)) continue;
    table.entries_.push_back({entry.name.substr(prefix.size()), entry.spelling, entry.values});
    entry.is_read = true;
  }
  return table;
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

const Options::Entry* Options::take(Names names) {
  const Entry* last = nullptr;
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
  const Entry* entry = take(names);
  if (entry == nullptr) return std::nullopt;
  if (entry->values.empty()) throw InputError("{} has no value; add one", quote(entry->spelling));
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

std::optional<bool> Options::toggle(std::string_view name) {
  const Entry* entry = take({name, fmt::format("no-{}", name)});
  if (entry == nullptr) return std::nullopt;
  const std::optional<bool> is_on = entry->values.empty() ? true : truth_of(entry->values.front().text);
  if (!is_on)
    throw InputError("{}: {} is neither true nor false", entry->spelling, quote(entry->values.front().text));
  return *is_on == (entry->name == name);
}

std::vector<std::string> Options::unread() const {
  std::vector<std::string> spellings;
  for (const Entry& entry : entries_) {
    if (!entry.is_read) spellings.push_back(entry.spelling);
  }
  return spellings;
}

}  // namespace racktwin::launch
