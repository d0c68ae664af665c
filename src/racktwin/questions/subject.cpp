#include "racktwin/questions/subject.hpp"

#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/recipe.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

Format parse_cache_format(std::string_view name) {
  for (const std::string_view spelling :
       {"bf16", "bfloat16", "fp16", "float16", "fp8", "fp8_e4m3", "nvfp4", "fp4"}) {
    if (same_name(name, spelling)) return parse_format(spelling);
  }
  throw InputError("{} is no cache format; use bf16, fp8 or nvfp4", quote(name));
}

}  // namespace

Schema::Option& declare_model_name(Schema& schema, std::string& model) {
  return schema.text("MODEL", "", "A catalog name, Hugging Face id, folder, config.json or TOML file", model)
      .names("models")
      .remote();
}

Schema::Option& declare_context_limit(Schema& schema, std::optional<int>& limit) {
  return schema.count("--max-model-len", "Replaces the model's context limit", limit, 1, kMostTokens);
}

void declare_formats(Schema& schema, ModelChoice& choice, const char* precision_help,
                     const Schema::Names& needs) {
  schema.text("--precision", "FORMAT", precision_help, choice.precision)
      .needs(needs)
      .remote({"bf16", "fp8", "mxfp8", "nvfp4", "mxfp4", "int4", "int8", "fastest"});
  schema
      .add("--kv-cache-dtype", "FORMAT",
           "bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else usually fp8)", choice.cache_format,
           parse_cache_format)
      .needs(needs)
      .remote();
  declare_context_limit(schema, choice.max_context).needs(needs);
}

void declare_model(Schema& schema, ModelChoice& choice, Schema::Names unless) {
  schema.group("Model");
  declare_model_name(schema, choice.model).required(std::move(unless));
  declare_formats(schema, choice);
}

void declare_checkpoint(Schema& schema, ModelChoice& choice, const char* precision_help) {
  schema.group("Model");
  schema
      .text("CHECKPOINT", "", "A folder with config.json and safetensors, or a Hugging Face id", choice.model)
      .required();
  declare_formats(schema, choice, precision_help);
}

Format fastest_format(const Model& checkpoint, const Gpu& gpu) {
  const Format own = main_format(checkpoint);
  const bool has_fp4 = gpu.computes_in(Arithmetic::fp4);
  // These were trained in four bits, and every engine has kernels for them as they are.
  if (own == Format::mxfp4 || (own == Format::int4 && !has_fp4)) return own;
  if (has_fp4) return gpu.fp4_format;
  return gpu.computes_in(Arithmetic::fp8) ? Format::fp8 : Format::bf16;
}

bool names_a_recipe(std::string_view precision) {
  return lower_case(precision).ends_with(".toml");
}

Subject resolve_subject(Model checkpoint, const ModelChoice& choice, const Gpu& gpu) {
  Model model = std::move(checkpoint);
  std::optional<Format> cache_format = choice.cache_format;
  if (names_a_recipe(choice.precision)) {
    const PrecisionRecipe recipe = with_origin("--precision", [&] { return read_recipe(choice.precision); });
    model =
        with_origin("--precision " + choice.precision, [&] { return with_recipe(std::move(model), recipe); });
    if (!cache_format) cache_format = recipe.cache_format;
    model.assumptions.push_back(fmt::format("weights are in the formats that {} gives, {} the commonest",
                                            choice.precision, name_of(main_format(model))));
  } else if (!choice.precision.empty()) {
    const Format format = same_name(choice.precision, "fastest") ? fastest_format(model, gpu)
                          : same_name(choice.precision, "fp4")
                              ? gpu.fp4_format
                              : with_origin("--precision", [&] { return parse_format(choice.precision); });
    model = with_precision(std::move(model), format);
  }
  if (choice.max_context) {
    if (*choice.max_context > model.max_context) {
      model.assumptions.push_back(fmt::format("the context limit is lifted from {} to {} tokens",
                                              show_count(model.max_context),
                                              show_count(*choice.max_context)));
    }
    model.checkpoint_context = std::exchange(model.max_context, *choice.max_context);
  }
  const Format cache = cache_format.value_or(default_cache_format(model));
  return {std::move(model), cache, cache_format.has_value()};
}

// Without FP4 arithmetic, four bits are still read faster than eight, and leave more room for the cache.
std::vector<std::string> fast_precisions(const Model& checkpoint, const Gpu& gpu) {
  const Format own = main_format(checkpoint);
  std::vector<std::string> names;
  for (const Format format : {gpu.fp4_format, Format::fp8}) {
    const bool is_own = format == own || (format == Format::fp8 && own == Format::fp8_block);
    if (!is_own && (format != Format::fp8 || gpu.computes_in(Arithmetic::fp8)))
      names.emplace_back(name_of(format));
  }
  names.emplace_back();
  return names;
}

Subject resolve_served_subject(const Model& checkpoint, const ModelChoice& choice, const Gpu& gpu) {
  Subject subject = resolve_subject(narrowed(checkpoint), choice, gpu);
  if (choice.precision.empty() && main_format(checkpoint) == Format::fp32) {
    subject.model.assumptions.emplace_back(
        "the checkpoint's fp32 weights are narrowed to bf16, as engines load them; --precision fp32 keeps "
        "them");
  }
  if (!subject.is_cache_chosen && main_format(subject.model) == Format::fp32)
    subject.cache_format = Format::fp32;
  return subject;
}

}  // namespace racktwin
