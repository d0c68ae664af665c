#include "racktwin/launch/read/flag_table.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <mutex>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin::launch {
namespace {

bool matches_any(const std::vector<std::string>& patterns, const std::string& text) {
  return std::ranges::any_of(patterns, [&](const std::string& each) { return matches_pattern(each, text); });
}

}  // namespace

bool matches_pattern(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

FlagTable::FlagTable(const std::string& name) {
  const Settings file = open_settings("launch", "table", name);
  add(file);
  if (file.has("includes")) add(open_settings("launch", "table", file.text("includes")));
  std::ranges::stable_sort(rules_, {}, [](const Rule& rule) {
    const bool is_open = rule.name.find('*') != std::string::npos;
    return std::tuple(!rule.is_for_prefill, rule.values.empty(), is_open,
                      is_open ? -std::ssize(rule.name) : 0);
  });
}

void FlagTable::add(const Settings& file) {
  using enum Verdict::Kind;
  for (const Settings& group : file.tables("neither"))
    add_rules(group.texts("names"), {unpriced, group.text("reason")});
  add_rules(file.texts("priced"), {unpriced, "not with this value, or without what it belongs to"});
  add_rules(file.texts("harmless_on_prefill"), {harmless}, true);
  add_rules(file.texts("harmless"), {harmless});
  add_rules(file.texts("tuned"), {tuned});
  for (const std::string& pattern : file.texts("own_variables"))
    own_variables_.push_back(setting_name(pattern));
  if (!file.has("lists")) return;
  const Settings lists = file.table("lists");
  for (const std::string& list : lists.keys()) {
    for (const std::string& pair : lists.texts(list)) {
      const std::size_t equals = pair.rfind('=');
      lists_[list].emplace_back(setting_name(pair.substr(0, equals)), pair.substr(equals + 1));
    }
  }
}

void FlagTable::add_rules(const std::vector<std::string>& patterns, const Verdict& verdict,
                          bool is_for_prefill) {
  for (const std::string& pattern : patterns) {
    const std::size_t equals = pattern.find('=');
    Rule& rule =
        rules_.emplace_back(Rule{setting_name(pattern.substr(0, equals)), {}, verdict, is_for_prefill});
    if (equals == std::string::npos) continue;
    for (const std::string_view value : split(std::string_view(pattern).substr(equals + 1), '|'))
      rule.values.push_back(lower_case(value));
  }
}

Verdict FlagTable::judge(const Setting& setting, WorkerRole role) const {
  using enum Verdict::Kind;
  if (setting.name.empty())
    return {unpriced,
            setting.value.is_known ? "no flag takes this word" : "only a running shell would know it"};
  const std::string value = lower_case(setting.value.text);
  for (const Rule& rule : rules_) {
    if ((rule.is_for_prefill && role != WorkerRole::prefill) || !matches_pattern(rule.name, setting.name))
      continue;
    const bool refuses = rule.verdict.kind == unpriced;
    if (rule.values.empty())
      return refuses && matches_any({"false", "0", "0.0", "none", "null", ""}, value) ? Verdict()
                                                                                      : rule.verdict;
    if (setting.value.is_known ? matches_any(rule.values, value) : refuses) return rule.verdict;
  }
  if (setting.name.starts_with('$') && !matches_any(own_variables_, setting.name)) return {};
  std::vector<std::string> names;
  for (const Rule& rule : rules_) {
    if (rule.name != setting.name && rule.name.find_first_of("*$") == std::string::npos)
      names.push_back(rule.name);
  }
  const std::optional<std::string> nearest = nearest_name(setting.name, names);
  return {unpriced, nearest ? fmt::format("not known; did you mean {}?", *nearest) : "not known"};
}

std::optional<std::string> FlagTable::look_up(const std::string& list, std::string_view text) const {
  const auto found = lists_.find(list);
  if (found == lists_.end()) return std::nullopt;
  const std::string name = setting_name(text);
  for (const auto& [pattern, value] : found->second) {
    if (matches_pattern(pattern, name)) return value;
  }
  return std::nullopt;
}

const FlagTable& flag_table(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, FlagTable> tables;
  const std::scoped_lock lock(mutex);
  return tables.try_emplace(std::string(name), std::string(name)).first->second;
}

}  // namespace racktwin::launch
