#include "racktwin/model/family.hpp"

#include <algorithm>

#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/parts.hpp"

namespace racktwin {

namespace {

// By folded name.
using Families = std::map<std::string, Family>;

void add_texts(std::vector<std::string>& texts, const Settings& table, std::string_view key) {
  for (const std::string& text : table.texts(key)) texts.push_back(text);
}

void add_values(Family::Values& values, const Settings& family, std::string_view key) {
  if (!family.has(key)) return;
  const Settings table = family.table(key);
  for (const std::string& name : table.keys()) values[name] = table.text(name);
}

Family::Modules read_modules(const Settings& table, const Family::Modules& base) {
  return {.attention = table.text("attention", base.attention),
          .recurrent = table.text("recurrent", base.recurrent),
          .dense = table.text("dense", base.dense),
          .experts = table.text("experts", base.experts),
          .shared_expert = table.text("shared_expert", base.shared_expert),
          .draft = table.text("draft", base.draft),
          .unquantised = table.has("unquantised") ? table.texts("unquantised") : base.unquantised};
}

// A table adds to the earlier one that it is `like`.
Family read_family(const Settings& table, const Families& earlier) {
  Family family = table.has("like") ? earlier.at(fold_name(table.text("like"))) : Family();
  family.unmodelled = table.text("unmodelled", "");
  add_texts(family.features, table, "has");
  add_texts(family.needed_keys, table, "needs");
  add_texts(family.ignored_keys, table, "ignores");
  add_texts(family.assumptions, table, "assumptions");
  add_values(family.defaults, table, "defaults");
  family.wrapped_defaults.clear();
  add_values(family.wrapped_defaults, table, "wrapped");
  if (table.has("spellings")) {
    const Settings spellings = table.table("spellings");
    for (const std::string& key : spellings.keys()) family.spellings[key] = spellings.texts(key);
  }
  if (table.has("modules")) family.modules = read_modules(table.table("modules"), family.modules);
  family.recipe = read_recipe(table, family.recipe);
  return family;
}

const Families& all_families() {
  static const Families families = [] {
    Families found;
    for (const std::string& file_name : builtin_names("families")) {
      const Settings file = open_settings("families", "family", file_name);
      for (const std::string& name : file.keys()) {
        if (name == "format") continue;
        Family family = read_family(file.table(name), found);
        family.name = name;
        for (const std::string& other : file.table(name).texts("also")) found[fold_name(other)] = family;
        found[fold_name(name)] = std::move(family);
      }
      file.reject_unknown_keys();
    }
    return found;
  }();
  return families;
}

}  // namespace

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const auto& [folded, family] : all_families()) {
    if (family.unmodelled.empty()) add_once(names, family.name);
  }
  return names;
}

std::optional<Family> find_family(const std::string& model_type) {
  // The text half of a multimodal model has the same blocks under its own name.
  const std::string name = fold_name(model_type);
  for (const std::string_view suffix : {"", "text", "textmodel"}) {
    if (!name.ends_with(suffix)) continue;
    const auto found = all_families().find(name.substr(0, name.size() - suffix.size()));
    if (found != all_families().end()) return found->second;
  }
  return {};
}

Recipe read_recipe(const Settings& file, Recipe recipe) {
  if (!file.has("recipe")) return recipe;
  const Settings table = file.table("recipe");
  if (table.has("fp8")) recipe.fp8 = table.parsed("fp8", parse_format);
  if (traits(recipe.fp8).element_bits != 8 || recipe.fp8 == Format::int8)
    table.fail("fp8", "give fp8, fp8_block or mxfp8");
  if (table.has("kept_format")) recipe.kept_format = table.parsed("kept_format", parse_format);
  if (table.has("kept")) recipe.kept.clear();
  for (const std::string& part : table.texts("kept"))
    recipe.kept.push_back(with_origin(table.where("kept"), [&] { return parse_part(part); }));
  return recipe;
}

}  // namespace racktwin
