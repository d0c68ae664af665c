#include "racktwin/model/family.hpp"

#include <algorithm>

#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/parts.hpp"

namespace racktwin {

std::vector<std::string> family_names() {
  return builtin_names("families");
}

std::optional<Family> find_family(const std::string& model_type) {
  // The text half of a multimodal model has the same blocks under its own name.
  const std::string name = model_type.substr(0, model_type.size() - (model_type.ends_with("_text") ? 5 : 0));
  const std::vector<std::string> names = family_names();
  if (std::ranges::find(names, name) == names.end()) return {};

  const Settings file = open_settings("families", "family", name);
  Family family{
      .mixer = read_choice<Family::Mixer>(
          file, "mixer", {"attention", "latent_attention", "compressed_attention", "pattern"}),
      .feed_forward = read_choice<Family::FeedForward>(file, "feed_forward", {"dense", "experts", "both"}),
      .required_keys = file.texts("required_keys"),
      .modules = {.attention = file.text("attention_module", "self_attn"),
                  .recurrent = file.text("recurrent_module", "linear_attn"),
                  .dense = file.text("dense_module", "mlp"),
                  .experts = file.text("experts_module", "mlp.experts"),
                  .shared_expert = file.text("shared_expert_module", "mlp.shared_experts"),
                  .draft = file.text("draft_module", "")},
      .recipe = read_recipe(file, {})};
  if (file.has("defaults")) {
    const Settings defaults = file.table("defaults");
    for (const std::string& key : defaults.keys()) family.defaults.emplace_back(key, defaults.text(key));
  }
  file.reject_unknown_keys();
  return family;
}

Recipe read_recipe(const Settings& file, Recipe recipe) {
  if (!file.has("recipe")) return recipe;
  const Settings table = file.table("recipe");
  if (table.has("fp8")) recipe.fp8 = table.parsed("fp8", parse_format);
  if (traits(recipe.fp8).element_bits != 8) table.fail("fp8", "give fp8, fp8_block or mxfp8");
  if (table.has("kept_format")) recipe.kept_format = table.parsed("kept_format", parse_format);
  if (table.has("kept")) recipe.kept.clear();
  for (const std::string& part : table.texts("kept"))
    recipe.kept.push_back(with_origin(table.where("kept"), [&] { return parse_part(part); }));
  return recipe;
}

}  // namespace racktwin
