#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/core/text.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// What a config.json's model_type implies and its keys do not say: one table in data/families.
// Keys have the names that data/config/keys.toml gives them.
struct Family {
  using Values = std::map<std::string, std::string>;

  // Where a layer's weights are in the checkpoint, as exclusion lists spell it.
  struct Modules {
    std::string attention = "self_attn";
    std::string recurrent = "linear_attn";
    std::string dense = "mlp";
    std::string experts = "mlp.experts";
    std::string shared_expert = "mlp.shared_experts";
    std::string draft;                     // empty: the draft layer is numbered after the last
    std::vector<std::string> unquantised;  // parts that stay wide, though no exclusion names them
  };

  std::string name;        // empty for a family that is not listed
  std::string unmodelled;  // what it has that no block describes
  std::vector<std::string> features;
  std::vector<std::string> needed_keys;   // that other families may leave out
  std::vector<std::string> ignored_keys;  // patterns
  std::map<std::string, std::vector<std::string>> spellings;
  Values defaults;
  Values wrapped_defaults;  // a wrapper saves only those sizes of its text model that differ from these
  std::vector<std::string> assumptions;
  Modules modules;
  Recipe recipe;
};

// Letter case, '-' and '_' do not matter.
std::optional<Family> find_family(const std::string& model_type);
// Those that are modelled, without their other names.
std::vector<std::string> family_names();

// Lays the file's [recipe] table, if it has one, over `recipe`.
Recipe read_recipe(const Settings& file, Recipe recipe);

// The enumerator whose name, in `names`, the key holds. The first if the key is absent.
template <typename Enum>
Enum read_choice(const Settings& table, std::string_view key, const std::vector<std::string>& names) {
  if (!table.has(key)) return Enum{};
  return static_cast<Enum>(
      table.parsed(key, [&](std::string_view name) { return find_name(key, name, names); }));
}

}  // namespace racktwin
