#pragma once

#include <optional>
#include <string>

#include "racktwin/hardware/system.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

struct ModelChoice {
  std::string model;
  // A number format, "fastest" or a recipe file. Empty: the checkpoint's own.
  std::string precision;
  std::optional<Format> cache_format;
  std::optional<int> max_context;
};

// The model as it will run.
struct Subject {
  Model model;
  Format cache_format = Format::bf16;
};

bool names_a_recipe(std::string_view precision);

// Applies the choice to `checkpoint`, which load_model gave. The GPU decides what "fastest" means.
Subject resolve_subject(Model checkpoint, const ModelChoice& choice, const Gpu& gpu);

// The format that `--precision fastest` stands for.
Format fastest_format(const Model& checkpoint, const Gpu& gpu);

}  // namespace racktwin
