#include "racktwin/io/settings.hpp"

#include <toml++/toml.h>

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin {

struct Settings::Node {
  enum class Kind { value, array, table };

  Kind kind = Kind::value;
  std::string key;
  std::string folded_key;
  std::string place;  // file:line
  std::string text;
  std::vector<std::shared_ptr<Node>> children;
  bool is_figure = false;
  bool assumed = false;
  std::string source;
  bool read = false;
  std::vector<std::string> missed_keys;  // asked for and absent: what a misspelt key may have meant

  const std::shared_ptr<Node>* find(std::string_view wanted) const {
    const auto found = std::ranges::find(children, fold_name(wanted), &Node::folded_key);
    return found == children.end() ? nullptr : &*found;
  }
};

namespace {

using Node = Settings::Node;
using Kind = Node::Kind;

constexpr std::size_t kLargestFile = 1 << 20;
constexpr std::size_t kMostEntries = 10'000;
constexpr int kDeepest = 32;

// The library bounds the nesting of brackets but not of dotted keys, and frees them by recursion.
void refuse_endless_keys(std::string_view text, const std::string& file) {
  constexpr int kMostDots = 200;
  for (int line = 1; !text.empty(); ++line) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    if (end > kMostDots && std::ranges::count(text.substr(0, end), '.') > kMostDots)
      throw InputError("{}:{}: over {} dots on one line; break it up", file, line, kMostDots);
    text.remove_prefix(end);
  }
}

void check_size(const Node& node, std::size_t entries, int depth) {
  if (depth > kDeepest)
    throw InputError("{}: TOML nested over {} deep; is it the right file?", node.place, kDeepest);
  if (entries > kMostEntries) {
    throw InputError("{}: over {} entries in one table or list; is it the right file?", node.place,
                     show_count(kMostEntries));
  }
}

std::string value_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* date = node.as_date()) {
    return fmt::format("{}-{:02}-{:02}", date->get().year, date->get().month, date->get().day);
  }
  return {};
}

void fold_into_figure(Node& table) {
  const auto* value = table.find("value");
  const auto* source = table.find("source");
  const auto* assumed = table.find("assumed");
  if (value == nullptr || (*value)->kind != Kind::value) return;
  if (table.children.size() != 1U + (source != nullptr) + (assumed != nullptr)) return;
  table.kind = Kind::value;
  table.is_figure = true;
  table.text = (*value)->text;
  table.assumed = assumed != nullptr && (*assumed)->text != "false";
  if (table.assumed) table.source = (*assumed)->text;
  if (source != nullptr) table.source = (*source)->text;
  table.children.clear();
}

std::shared_ptr<Node> convert(const toml::node& from, std::string_view key, const std::string& file,
                              int depth) {
  auto node = std::make_shared<Node>();
  node->key = key;
  node->folded_key = fold_name(key);
  node->place = fmt::format("{}:{}", file, from.source().begin.line);
  if (const auto* table = from.as_table()) {
    check_size(*node, table->size(), depth);
    node->kind = Kind::table;
    std::vector<std::pair<std::string_view, const toml::node*>> entries;
    for (const auto& [name, child] : *table) entries.emplace_back(name.str(), &child);
    std::ranges::stable_sort(entries, {},
                             [](const auto& entry) { return entry.second->source().begin.line; });
    for (const auto& [name, child] : entries)
      node->children.push_back(convert(*child, name, file, depth + 1));
    if (!key.empty()) fold_into_figure(*node);
  } else if (const auto* array = from.as_array()) {
    check_size(*node, array->size(), depth);
    node->kind = Kind::array;
    for (const toml::node& child : *array) node->children.push_back(convert(child, key, file, depth + 1));
  } else {
    node->text = value_text(from);
  }
  return node;
}

void merge(Node& table, const Node& base) {
  for (const auto& inherited : base.children) {
    const auto* own = table.find(inherited->key);
    if (own == nullptr) {
      table.children.push_back(inherited);
    } else if ((*own)->kind == Kind::table && inherited->kind == Kind::table) {
      merge(**own, *inherited);
    } else if ((*own)->kind == Kind::value && inherited->is_figure && !(*own)->is_figure) {
      (*own)->is_figure = true;
      (*own)->source = (*own)->place;
    }
  }
}

void collect_figures(const Node& table, const std::string& prefix, std::vector<Figure>& figures) {
  for (const auto& child : table.children) {
    if (child->is_figure)
      figures.push_back({prefix + child->key, child->text, child->source, child->assumed});
    if (child->kind == Kind::table) collect_figures(*child, prefix + child->key + ".", figures);
  }
}

void reject_unread(const Node& node) {
  for (const auto& child : node.children) {
    if (node.kind == Kind::table && !child->read) {
      std::vector<std::string> known = node.missed_keys;
      for (const auto& sibling : node.children) {
        if (sibling->read) known.push_back(sibling->key);
      }
      const auto nearest = nearest_name(child->key, known);
      throw InputError("{}: unknown key {}; {}", child->place, quote(child->key),
                       nearest ? "did you mean " + *nearest + "?" : "the keys here are " + join(known, ", "));
    }
    reject_unread(*child);
  }
}

}  // namespace

Settings Settings::parse(std::string_view toml, const std::string& file_name) {
  if (toml.size() > kLargestFile)
    throw InputError("{} is over 1 MiB; is it the right file?", quote(file_name));
  const std::string plain = plain_settings(toml);
  refuse_endless_keys(plain, file_name);
  try {
    return Settings(convert(toml::parse(plain), "", file_name, 0));
  } catch (const toml::parse_error& error) {
    std::string cause(error.description());
    std::ranges::replace(cause, '\n', ' ');
    throw InputError("{}:{}: not valid TOML ({}); text and quantities need quotes, as in \"8GiB\"", file_name,
                     error.source().begin.line, cause);
  }
}

void Settings::inherit(const Settings& base) {
  merge(*node_, *base.node_);
}

bool Settings::has(std::string_view key) const {
  if (node_->find(key) != nullptr) return true;
  node_->missed_keys.emplace_back(key);
  return false;
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> names;
  names.reserve(node_->children.size());
  for (const auto& child : node_->children) names.push_back(child->key);
  return names;
}

const std::shared_ptr<Node>& Settings::require(std::string_view key) const {
  if (const auto* found = node_->find(key)) {
    (*found)->read = true;
    return *found;
  }
  std::vector<std::string> unread;
  for (const auto& child : node_->children) {
    if (!child->read) unread.push_back(child->key);
  }
  const auto slip = nearest_name(key, unread);
  throw InputError("{}: {} is missing{}; add it{}", node_->place, key,
                   node_->key.empty() ? "" : " from [" + node_->key + "]",
                   slip ? ", or is " + quote(*slip) + " a misspelling of it?" : "");
}

std::string Settings::text(std::string_view key) const {
  const Node& node = *require(key);
  if (node.kind != Kind::value) fail(key, "give a single value here, not a list or a table");
  return node.text;
}

std::string Settings::text(std::string_view key, std::string_view fallback) const {
  return has(key) ? text(key) : std::string(fallback);
}

bool Settings::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  const std::string written = lower_case(text(key));
  if (written != "true" && written != "false") fail(key, "write true or false");
  return written == "true";
}

std::int64_t Settings::count(std::string_view key, std::int64_t least, std::int64_t most) const {
  return parsed(key, [&](std::string_view written) { return parse_count(written, least, most); });
}

double Settings::number(std::string_view key, double least, double most) const {
  const double value = parsed(key, parse_number);
  if (value < least || value > most)
    fail(key, fmt::format("{} is out of range; give {} to {}", value, least, most));
  return value;
}

std::vector<std::string> Settings::texts(std::string_view key) const {
  if (!has(key)) return {};
  const Node& node = *require(key);
  if (node.kind != Kind::array) return {text(key)};
  std::vector<std::string> values;
  for (const auto& child : node.children) {
    if (child->kind != Kind::value) fail(key, "give a list of plain values");
    values.push_back(child->text);
  }
  return values;
}

Settings Settings::table(std::string_view key) const {
  const auto& node = require(key);
  if (node->kind != Kind::table) fail(key, fmt::format("write this as a table, [{}]", key));
  return Settings(node);
}

std::vector<Settings> Settings::tables(std::string_view key) const {
  if (!has(key)) return {};
  const auto& node = require(key);
  std::vector<Settings> found;
  for (const auto& child : node->kind == Kind::array ? node->children : std::vector{node}) {
    if (child->kind != Kind::table) fail(key, fmt::format("write each of these as a table, [[{}]]", key));
    found.push_back(Settings(child));
  }
  return found;
}

std::vector<Figure> Settings::figures() const {
  std::vector<Figure> found;
  collect_figures(*node_, "", found);
  return found;
}

std::string Settings::where(std::string_view key) const {
  const auto* found = node_->find(key);
  return fmt::format("{}: {}", found != nullptr ? (*found)->place : node_->place, key);
}

void Settings::fail(std::string_view key, std::string_view message) const {
  throw InputError("{}: {}", where(key), message);
}

void Settings::reject_unknown_keys() const {
  reject_unread(*node_);
}

}  // namespace racktwin
