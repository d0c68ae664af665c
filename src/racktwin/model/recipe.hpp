#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/model/model.hpp"

namespace racktwin {

// A mixed precision: formats by layer and part. Weights that no rule names are BF16.
struct PrecisionRecipe {
  struct Rule {
    WeightFormat format;
    std::string part;         // one of part_names()
    std::vector<int> layers;  // ascending; empty for all

    friend bool operator==(const Rule&, const Rule&) = default;
  };

  std::string model;     // what it was made for, for the reader
  int model_layers = 0;  // 0: it suits a model of any depth
  std::optional<Format> cache_format;
  std::vector<Rule> rules;  // a later one wins

  friend bool operator==(const PrecisionRecipe&, const PrecisionRecipe&) = default;
};

PrecisionRecipe read_recipe(const std::string& path);
PrecisionRecipe parse_recipe(std::string_view toml, const std::string& file_name);
std::string to_toml(const PrecisionRecipe& recipe);
// As in 0-3,7.
std::string layers_text(const std::vector<int>& layers);

// Throws an InputError if the recipe names layers or parts that the model lacks.
Model with_recipe(Model model, const PrecisionRecipe& recipe);

// A short recipe that gives the blocks of this model the formats that they have.
PrecisionRecipe recipe_of(const Model& model, Format cache_format);

}  // namespace racktwin
