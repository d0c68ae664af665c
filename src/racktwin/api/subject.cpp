#include "racktwin/api/subject.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/recipe.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {

Format fastest_format(const Model& checkpoint, const Gpu& gpu) {
  const Format own = main_format(checkpoint);
  const bool has_fp4 = gpu.fp4 > FlopsPerSecond();
  // These were trained in four bits, and every engine has kernels for them as they are.
  if (own == Format::mxfp4 || (own == Format::int4 && !has_fp4)) return own;
  if (has_fp4) return Format::nvfp4;
  return gpu.fp8 > FlopsPerSecond() ? Format::fp8 : Format::bf16;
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
    const Format format = same_name(choice.precision, "fastest")
                              ? fastest_format(model, gpu)
                              : with_origin("--precision", [&] { return parse_format(choice.precision); });
    model = with_precision(std::move(model), format);
  }
  if (choice.max_context) {
    if (*choice.max_context > model.max_context) {
      model.assumptions.push_back(fmt::format("the context limit is lifted from {} to {} tokens",
                                              show_count(model.max_context),
                                              show_count(*choice.max_context)));
    }
    model.max_context = *choice.max_context;
  }
  if (!cache_format) cache_format = default_cache_format(model);
  return {std::move(model), *cache_format};
}

}  // namespace racktwin
