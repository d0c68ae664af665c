#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "racktwin/core/text.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// What a config.json's model_type implies and its keys do not say: data/families/MODEL_TYPE.toml.
struct Family {
  // `pattern`: the config lists one block for each layer.
  enum class Mixer { attention, latent_attention, compressed_attention, pattern };
  enum class FeedForward { dense, experts, both };

  // Where a layer's weights are in the checkpoint, as exclusion lists spell it.
  struct Modules {
    std::string attention;
    std::string recurrent;
    std::string dense;
    std::string experts;
    std::string shared_expert;
    std::string draft;  // empty: the draft layer is numbered after the last
  };

  Mixer mixer = Mixer::attention;
  FeedForward feed_forward = FeedForward::dense;
  // Keys that other families may leave out.
  std::vector<std::string> required_keys;
  // Values for absent keys.
  std::vector<std::pair<std::string, std::string>> defaults;
  Modules modules;
  Recipe recipe;
};

std::optional<Family> find_family(const std::string& model_type);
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
