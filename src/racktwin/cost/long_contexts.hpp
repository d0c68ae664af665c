#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "racktwin/hardware/system.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// The kernels that walk a context. Sparse attention's indexer counts with it.
enum class AttentionKind { grouped, latent, sparse };
inline constexpr std::array kAttentionKindNames = {"grouped", "latent", "sparse"};

// Empty for a block whose work does not grow with the context.
inline std::optional<AttentionKind> kind_of(const auto& /*block*/) {
  return std::nullopt;
}
inline std::optional<AttentionKind> kind_of(const Attention& block) {
  if (block.indexer.top_k > 0) return AttentionKind::sparse;
  return block.window == 0 && block.causal ? std::optional(AttentionKind::grouped) : std::nullopt;
}
inline std::optional<AttentionKind> kind_of(const LatentAttention& block) {
  return block.indexer.top_k > 0 ? AttentionKind::sparse : AttentionKind::latent;
}
inline std::optional<AttentionKind> kind_of(const CompressedAttention& /*block*/) {
  return AttentionKind::sparse;
}

// Of its first block that has one.
std::optional<AttentionKind> attention_of(const Model& model);

// Engines' timing is fitted to contexts of up to this many tokens. Longer ones are of very unequal lengths,
// lie in scattered pages and follow cached prefixes, as no timed kernel's do.
inline constexpr double kFittedContext = 10'000;

// How much longer than its formula attention takes in an engine, over the keys beyond kFittedContext.
struct LongContextRatio {
  static constexpr double kLeast = 0.64;
  static constexpr double kMost = 10;
  double decode = 1;
  double prefill = 1;
};
using LongContextRatios = std::array<LongContextRatio, kAttentionKindNames.size()>;

// From data/measured/long-contexts.toml; 1 for what has no measured run.
LongContextRatios stored_long_context_ratios(Generation generation);

// That file's text.
std::string to_toml(const std::map<Generation, LongContextRatios>& ratios);

}  // namespace racktwin
