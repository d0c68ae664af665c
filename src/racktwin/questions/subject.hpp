#pragma once

#include <optional>
#include <string>

#include "racktwin/hardware/system.hpp"
#include "racktwin/model/model.hpp"
#include "racktwin/options/schema.hpp"

namespace racktwin {

struct ModelChoice {
  std::string model;
  // A number format, "fastest" or a recipe file. Empty: the checkpoint's own.
  std::string precision;
  std::optional<Format> cache_format;
  std::optional<int> max_context;
};

inline constexpr int kMostTokens = 100'000'000;

inline constexpr const char* kPrecisionHelp =
    "bf16, fp8, mxfp8, nvfp4, mxfp4, int4, int8, fastest or a recipe file (default: the checkpoint's)";

Schema::Option& declare_model_name(Schema& schema, std::string& model);
Schema::Option& declare_context_limit(Schema& schema, std::optional<int>& limit);
// --precision, --kv-cache-dtype and --max-model-len, each of which `needs` one of those options, if any.
void declare_formats(Schema& schema, ModelChoice& choice, const char* precision_help = kPrecisionHelp,
                     const Schema::Names& needs = {});
// MODEL and its formats. It is required, unless one of those options is given.
void declare_model(Schema& schema, ModelChoice& choice, Schema::Names unless = {});
// The same, with CHECKPOINT for MODEL.
void declare_checkpoint(Schema& schema, ModelChoice& choice, const char* precision_help);

// The model as it will run.
struct Subject {
  Model model;
  Format cache_format = Format::bf16;
  bool is_cache_chosen = false;  // by the user or their recipe
};

bool names_a_recipe(std::string_view precision);

// Applies the choice to `checkpoint`, which load_model gave. The GPU decides what "fastest" means.
Subject resolve_subject(Model checkpoint, const ModelChoice& choice, const Gpu& gpu);

// The same for a serving engine, which narrows an FP32 checkpoint, and caches in FP32 if it is told not to.
Subject resolve_served_subject(const Model& checkpoint, const ModelChoice& choice, const Gpu& gpu);

// What `--precision fastest` chooses among, with the checkpoint's own format last.
std::vector<std::string> fast_precisions(const Model& checkpoint, const Gpu& gpu);
// What it stands for where there is no load to choose by.
Format fastest_format(const Model& checkpoint, const Gpu& gpu);

}  // namespace racktwin
