#include "racktwin/model/limits.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

std::optional<Flaw> must_divide(std::string_view field, int divisor, int total, std::string_view things) {
  if (total % divisor == 0) return {};
  return Flaw{field, fmt::format("{} does not divide the {} {}; give a divisor", divisor, total, things)};
}

std::optional<Flaw> flaw_in_experts(const Experts& block) {
  const Routing& routing = block.routing;
  if (auto flaw = must_divide("groups", routing.groups, block.count, "experts")) return flaw;
  if (routing.top_groups > routing.groups) {
    return Flaw{"top_groups", fmt::format("there are only {} groups; lower it", routing.groups)};
  }
  const int choices = block.count / routing.groups * routing.top_groups;
  if (block.top_k <= choices) return {};
  return Flaw{"top_k", fmt::format("a token has only {} experts to choose from; lower it", choices)};
}

}  // namespace

std::optional<Flaw> flaw_in(const BlockShape& shape) {
  if (const auto* block = std::get_if<Attention>(&shape)) {
    if (block->chunked && block->window == 0) return Flaw{"window", "chunks need a length; add it"};
    return must_divide("kv_heads", block->kv_heads, block->heads, "attention heads");
  }
  if (const auto* block = std::get_if<CompressedAttention>(&shape)) {
    return must_divide("output_groups", block->output_groups, block->heads, "attention heads");
  }
  if (const auto* block = std::get_if<Recurrent>(&shape)) {
    return must_divide("groups", block->groups, block->heads, "heads");
  }
  if (const auto* block = std::get_if<Experts>(&shape)) return flaw_in_experts(*block);
  return {};
}

void refuse_absurd_total(const Model& model, const std::string& origin) {
  constexpr double kMostParameters = 1e15;
  double total = 0;
  for (const auto* blocks : {&model.blocks, &model.draft_blocks}) {
    for (const Block& block : *blocks) {
      for (const TensorShape& tensor : tensors_of(block.shape, model.hidden)) {
        total += static_cast<double>(tensor.elements());
      }
    }
  }
  if (total > kMostParameters) {
    throw InputError("{}: these sizes give {:.2g} parameters; check the widths and counts", origin, total);
  }
}

}  // namespace racktwin
