#include "racktwin/model/config_keys.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "racktwin/core/regex.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

using Names = std::vector<std::string>;

bool is_among(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

class KeyPatterns {
 public:
  explicit KeyPatterns(const Names& patterns) : regex_(("^(?:" + join(patterns, "|") + ")$").c_str()) {}

  bool matches(std::string_view key) const {
    constexpr std::size_t kLongestKey = 100;
    if (key.empty() || key.size() > kLongestKey) return false;
    const auto [start, end] = regex_.find(key, 0);
    return start == 0 && end == key.size();
  }

 private:
  Regex regex_;
};

struct KeyRules {
  Names wrappers;
  Names nested;
  Names inherited;
  Names wrappers_that_defer;
  Names first_wins;
  Names readable_by_shape;
  KeyPatterns harmless;
  KeyPatterns suspect_in_wrapper;
  // Each key's names, its own first.
  std::map<std::string, Names> spellings;
  std::map<std::string, Names> features;
};

const KeyRules& key_rules() {
  static const KeyRules rules = [] {
    const Settings file = open_settings("config", "list of keys", "keys");
    KeyRules read{.wrappers = file.texts("wrappers"),
                  .nested = file.texts("nested"),
                  .inherited = file.texts("inherited"),
                  .wrappers_that_defer = file.texts("wrappers_that_defer"),
                  .first_wins = file.texts("first_wins"),
                  .readable_by_shape = file.texts("readable_by_shape"),
                  .harmless = KeyPatterns(file.texts("harmless")),
                  .suspect_in_wrapper = KeyPatterns(file.texts("suspect_in_wrapper"))};
    const Settings features = file.table("features");
    for (const std::string& name : features.keys()) {
      read.features[name] = features.texts(name);
      for (const std::string& key : read.features[name]) read.spellings[key] = {key};
    }
    const Settings spellings = file.table("spellings");
    for (const std::string& key : spellings.keys()) {
      for (const std::string& other : spellings.texts(key)) read.spellings.at(key).push_back(other);
    }
    file.reject_unknown_keys();
    return read;
  }();
  return rules;
}

// The keys that the family does not ignore. Those of nested objects are written "object.key".
std::map<std::string, const Json*> stated_keys(const Config& raw, const Family& family) {
  const KeyPatterns ignored(family.ignored_keys);
  std::map<std::string, const Json*> stated;
  for (const auto& [key, value] : raw.object().get_ref<const Json::object_t&>()) {
    if (!value.is_object() || !is_among(key_rules().nested, key)) {
      stated[key] = &value;
      continue;
    }
    for (const auto& [inner, each] : value.get_ref<const Json::object_t&>())
      stated[fmt::format("{}.{}", key, inner)] = &each;
  }
  std::erase_if(stated, [&](const auto& entry) { return ignored.matches(entry.first); });
  return stated;
}

void respell(const Config& raw, const Family& family, Json& values, Config::Spellings& used) {
  const KeyRules& rules = key_rules();
  const auto stated = stated_keys(raw, family);
  std::set<std::string_view> understood;
  const auto take = [&](const std::string& key, const Names& names, bool must_agree) {
    for (const std::string& name : names) {
      const auto found = stated.find(name);
      if (found == stated.end()) continue;
      understood.insert(name);
      const Json& value = *found->second;
      if (values[key].is_null()) {
        values[key] = value;
        used[key] = name;
      } else if (must_agree && !value.is_null() && value != values[key]) {
        raw.fail(name, fmt::format("this differs from {}, which means the same; make them agree", used[key]));
      }
    }
  };
  for (const auto& [key, names] : family.spellings) take(key, names, false);
  for (const auto& [key, names] : rules.spellings)
    take(key, names, !family.spellings.contains(key) && !is_among(rules.first_wins, key));
  for (const auto& [name, value] : stated) {
    if (value->is_null() || understood.contains(name)) continue;
    const std::size_t dot = name.find('.');
    const bool is_inner = dot != std::string::npos && is_among(rules.nested, name.substr(0, dot));
    if (!rules.harmless.matches(is_inner ? name.substr(dot + 1) : name)) refuse_key(raw, quote(name));
  }
}

// A wrapper's other keys describe its towers.
void inherit_keys(const Config& wrapper, Json& values) {
  const KeyRules& rules = key_rules();
  for (const auto& [key, value] : wrapper.object().get_ref<const Json::object_t&>()) {
    const bool repeats =
        std::ranges::any_of(rules.spellings, [&, &name = key, &given = value](const auto& entry) {
          return is_among(entry.second, name) && values.value(entry.first, Json()) == given;
        });
    if (rules.suspect_in_wrapper.matches(key) && is_on(value) && !repeats) refuse_key(wrapper, quote(key));
    if (!is_among(rules.inherited, key) || value.is_null()) continue;
    const bool decides =
        value.is_boolean() && wrapper.has("text_config") &&
        (value == true || !is_among(rules.wrappers_that_defer, wrapper.text("model_type", "")));
    if (decides || values.value(key, Json()).is_null()) values[key] = value;
  }
}

void add_defaults(const Family::Values& defaults, Json& values) {
  for (const auto& [key, value] : defaults) {
    const bool is_word = value != "true" && value != "false" && value[0] > '9';
    if (!values.contains(key)) values[key] = is_word ? Json(value) : parse_json(value, key);
  }
}

Names features_of(const Config& config, const Family& family) {
  Names features = family.features;
  features.emplace_back("every_model");
  if (!family.name.empty()) return features;
  for (const std::string& feature : key_rules().readable_by_shape) {
    if (config.is_on(key_rules().features.at(feature).front())) features.push_back(feature);
  }
  return features;
}

void refuse_foreign_keys(const Config& config, const Family& family, const Names& features) {
  std::set<std::string_view> allowed;
  for (const std::string& feature : features) {
    for (const std::string& key : key_rules().features.at(feature)) allowed.insert(key);
  }
  for (const auto& [key, value] : config.object().get_ref<const Json::object_t&>()) {
    if (!is_on(value) || allowed.contains(key) || family.spellings.contains(key)) continue;
    if (family.name.empty()) refuse_key(config, key);
    config.fail(key,
                fmt::format("{} is not known to have this key, which may change the shapes; remove it if it "
                            "does not, or describe the model in a TOML file (docs/models.md)",
                            family.name));
  }
}

}  // namespace

std::vector<Config> unwrap(const Config& outer) {
  std::vector<Config> levels = {outer};
  const Names& wrappers = key_rules().wrappers;
  while (true) {
    const auto key =
        std::ranges::find_if(wrappers, [&](const std::string& each) { return levels.back().has(each); });
    if (key == wrappers.end()) return levels;
    levels.push_back(levels.back().child(*key));
  }
}

TextKeys::TextKeys(const std::vector<Config>& levels, const Family& family)
    : values_(std::make_unique<Json>(Json::object())), origin_(levels.back().origin()) {
  respell(levels.back(), family, *values_, spellings_);
  const Names features = features_of(config(), family);
  refuse_foreign_keys(config(), family, features);
  for (std::size_t level = levels.size() - 1; level-- > 0;) inherit_keys(levels[level], *values_);
  if (levels.size() > 1) add_defaults(family.wrapped_defaults, *values_);
  add_defaults(family.defaults, *values_);
  for (const std::string& key : family.needed_keys) {
    if (!values_->contains(key)) config().fail_missing(key);
  }
  for (const std::string& feature : features) (*values_)["has " + feature] = true;
}

TextKeys::~TextKeys() = default;

bool has_feature(const Config& config, std::string_view feature) {
  return config.has(fmt::format("has {}", feature));
}

void refuse_key(const Config& config, std::string_view key) {
  config.fail(key,
              "this key is not understood here, and may change the shapes; remove it if it does not, or "
              "describe the model in a TOML file (docs/models.md)");
}

}  // namespace racktwin
