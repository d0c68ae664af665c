#include "racktwin/model/precision.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

constexpr std::string_view kRequantised = "weights are taken as requantised to ";

// Returns the parts that were kept.
std::vector<std::string> keep_usual_parts(Model& model) {
  const bool has_experts = std::ranges::any_of(
      model.blocks, [](const Block& block) { return std::holds_alternative<Experts>(block.shape); });
  std::vector<std::string> kept;
  for (const std::string& part : model.recipe.kept) {
    // Without experts, the dense FFNs are the main weights.
    if (part == "dense" && !has_experts) continue;
    if (set_format(model, part, {model.recipe.kept_format})) kept.push_back(part);
  }
  return kept;
}

}  // namespace

Model with_precision(Model model, Format format) {
  const Format own = main_format(model);
  if (format == Format::fp8) format = own == Format::fp8 || own == Format::fp8_block ? own : model.recipe.fp8;
  const int bits = traits(format).element_bits;
  if (format == own && bits < 16) return model;

  model.cache_format.reset();
  std::erase_if(model.assumptions, [](const std::string& line) { return line.starts_with(kRequantised); });
  set_every_format(model, bits >= 16 ? format : Format::bf16);
  if (bits >= 16) return model;

  set_format(model, "weights", {format, format == Format::int4});
  widen_layer_embeddings(model);
  const std::vector<std::string> kept = bits == 4 ? keep_usual_parts(model) : std::vector<std::string>();
  model.assumptions.push_back(fmt::format(
      "{}{}{}; the embedding, head, norms and routers are bf16", kRequantised, name_of(format),
      kept.empty() ? ""
                   : fmt::format(", with {} in {}", join(kept, ", "), name_of(model.recipe.kept_format))));
  return model;
}

void widen_layer_embeddings(Model& model) {
  for (Block& block : model.blocks) {
    const auto* lookup = std::get_if<Lookup>(&block.shape);
    if (lookup != nullptr && lookup->ngram == 1)
      block.formats[Role::lookup_table] = model.formats[Role::embedding];
  }
}

Model narrowed(Model model) {
  const auto narrow = [](RoleFormats& formats) {
    for (std::size_t role = 0; role < kRoles; ++role) {
      WeightFormat& weights = formats[static_cast<Role>(role)];
      if (weights.format == Format::fp32) weights = {Format::bf16};
    }
  };
  narrow(model.formats);
  for (Block& block : model.blocks) narrow(block.formats);
  for (Block& block : model.draft_blocks) narrow(block.formats);
  return model;
}

Format default_cache_format(const Model& model) {
  return traits(main_format(model)).element_bits >= 16 ? Format::bf16 : Format::fp8;
}

}  // namespace racktwin
