#include "racktwin/model/recipe.hpp"

#include <algorithm>
#include <set>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/format_version.hpp"
#include "racktwin/io/json.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/model/limits.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

using Rule = PrecisionRecipe::Rule;

std::vector<int> parse_layers(const std::vector<std::string>& lists) {
  std::set<int> layers;
  for (const std::string& list : lists) {
    for (const std::string_view run : split(list, ',')) {
      const std::vector<std::string_view> ends = split(run, '-');
      if (ends.size() > 2 || trim(ends.front()).empty()) {
        throw InputError("{} is no run of layers; write it as 0-3,7", quote(run));
      }
      const auto first = static_cast<int>(parse_count(trim(ends.front()), 0, kMostLayers));
      const auto last = static_cast<int>(parse_count(trim(ends.back()), first, kMostLayers));
      for (int layer = first; layer <= last; ++layer) layers.insert(layer);
    }
  }
  if (layers.empty()) throw InputError("it names no layer; leave it out for all of them");
  return {layers.begin(), layers.end()};
}

Rule read_rule(const Settings& table) {
  Rule rule{table.parsed("precision", parse_weight_format), "weights"};
  if (table.has("part")) rule.part = table.parsed("part", parse_part);
  if (!table.has("layers")) return rule;
  if (rule.part == "head" || rule.part == "draft")
    table.fail("layers", "this part is in no layer; leave it out");
  const std::vector<std::string> lists = table.texts("layers");
  rule.layers = with_origin(table.where("layers"), [&] { return parse_layers(lists); });
  return rule;
}

Format parse_cache(const std::string& name) {
  const Format format = parse_format(name);
  if (traits(format).element_bits >= 16 || format == Format::fp8 || format == Format::nvfp4) return format;
  throw InputError("{} is no cache format; use bf16, fp8 or nvfp4", quote(name));
}

// False if the model has no such weights.
bool apply_rule(const Rule& rule, Model& model) {
  if (rule.layers.empty()) return set_format(model, rule.part, rule.format);
  bool found = false;
  for (Block& block : model.blocks) {
    if (std::ranges::binary_search(rule.layers, block.layer))
      found |= set_format(block, rule.part, rule.format);
  }
  return found;
}

// The one format that `wanted` has for this part of a layer, if `current` does not have it yet.
std::optional<WeightFormat> format_to_set(const Model& wanted, const Model& current, std::string_view part,
                                          int layer) {
  std::optional<WeightFormat> format;
  bool differs = false;
  for (std::size_t index = 0; index < wanted.blocks.size(); ++index) {
    const Block& block = wanted.blocks[index];
    if (block.layer != layer) continue;
    for (const Role role : quantisable_roles(block.shape, part)) {
      if (format && *format != block.formats[role]) return {};
      format = block.formats[role];
      differs = differs || *format != current.blocks[index].formats[role];
    }
  }
  return differs ? format : std::nullopt;
}

}  // namespace

PrecisionRecipe parse_recipe(std::string_view toml, const std::string& file_name) {
  const Settings file = Settings::parse(toml, file_name);
  check_format_version(file);
  PrecisionRecipe recipe{.model = file.text("model", "")};
  if (file.has("model_layers"))
    recipe.model_layers = static_cast<int>(file.count("model_layers", 1, kMostLayers));
  if (file.has("kv_cache_dtype")) recipe.cache_format = file.parsed("kv_cache_dtype", parse_cache);
  for (const Settings& table : file.tables("weights")) recipe.rules.push_back(read_rule(table));
  file.reject_unknown_keys();
  if (recipe.rules.empty()) {
    throw InputError("{}: it has no [[weights]] table; `racktwin precision --recipe-out` writes a recipe",
                     file_name);
  }
  return recipe;
}

PrecisionRecipe read_recipe(const std::string& path) {
  return parse_recipe(read_text_file(path), path);
}

std::string layers_text(const std::vector<int>& layers) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(layers[first])
                                 : fmt::format("{}-{}", layers[first], layers[last]));
  }
  return join(runs, ",");
}

std::string to_toml(const PrecisionRecipe& recipe) {
  // JSON's strings are TOML's too.
  std::string text = fmt::format("format = {}\nmodel = {}\n", kFormatVersion, json_string(recipe.model));
  if (recipe.model_layers > 0) text += fmt::format("model_layers = {}\n", recipe.model_layers);
  if (recipe.cache_format) text += fmt::format("kv_cache_dtype = \"{}\"\n", name_of(*recipe.cache_format));
  for (const Rule& rule : recipe.rules) {
    text +=
        fmt::format("\n[[weights]]\nprecision = \"{}\"\npart = \"{}\"\n", name_of(rule.format), rule.part);
    if (!rule.layers.empty()) text += fmt::format("layers = \"{}\"\n", layers_text(rule.layers));
  }
  return text;
}

Model with_recipe(Model model, const PrecisionRecipe& recipe) {
  if (recipe.model_layers > 0 && recipe.model_layers != model.layers()) {
    throw InputError("it was made for {}, of {} layers, and {} has {}; make one with `racktwin precision`",
                     quote(recipe.model), recipe.model_layers, model.name, model.layers());
  }
  model = with_precision(std::move(model), Format::bf16);
  for (const Rule& rule : recipe.rules) {
    if (!rule.layers.empty() && rule.layers.back() >= model.layers()) {
      throw InputError("{} has no layer {}; its last is {}", model.name, rule.layers.back(),
                       model.layers() - 1);
    }
    if (!apply_rule(rule, model)) {
      throw InputError("{} has no weights of its own for the part {}{}; drop that rule", model.name,
                       rule.part, rule.layers.empty() ? "" : " in layers " + layers_text(rule.layers));
    }
  }
  model.cache_format = recipe.cache_format;
  return model;
}

PrecisionRecipe recipe_of(const Model& model, Format cache_format) {
  PrecisionRecipe recipe{model.name, model.layers(), cache_format};
  recipe.rules.push_back({parse_weight_format(name_of(main_format(model))), "weights"});
  Model current = with_recipe(model, recipe);
  // Parts come from wide to narrow, so each mends what those before it left.
  for (const std::string& part : part_names()) {
    std::vector<Rule> rules;
    for (int layer = 0; layer < model.layers(); ++layer) {
      const auto format = format_to_set(model, current, part, layer);
      if (!format) continue;
      auto rule = std::ranges::find(rules, *format, &Rule::format);
      if (rule == rules.end()) rule = rules.insert(rule, {*format, part});
      rule->layers.push_back(layer);
    }
    for (Rule& rule : rules) {
      if (std::ssize(rule.layers) == model.layers()) rule.layers.clear();
      apply_rule(rule, current);
      recipe.rules.push_back(std::move(rule));
    }
  }
  return recipe;
}

}  // namespace racktwin
