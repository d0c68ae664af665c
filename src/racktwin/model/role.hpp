#pragma once

#include <array>
#include <cstddef>

#include "racktwin/numerics/format.hpp"

namespace racktwin {

// What a weight tensor does. A block holds each role at most once.
enum class Role {
  // The model's own
  embedding,
  head,
  final_norm,
  draft_input,  // joins the last hidden state and the next embedding, in each draft layer
  // Every block
  input_norm,
  output_norm,
  stream_mix,  // of hyper-connections
  // Attention of any kind
  query,
  key,
  value,
  attention_gate,
  attention_output,
  query_norm,
  key_norm,
  sinks,
  query_down,
  query_up,
  kv_down,
  kv_up,
  output_down,  // compressed attention's grouped projection, before attention_output
  compressor,
  index_query,
  index_key,  // with the per-head score weights, and the indexer's own compressor
  // Recurrent
  recurrent_input,
  convolution,
  decay_down,
  decay_up,
  recurrent_output,
  // Dense FFN, or the shared expert of an Experts block
  gate,
  up,
  down,
  // Lookup
  lookup_table,
  lookup_gate,
  lookup_output,
  // A vision tower's own
  patch_embedding,
  projector,
  // Experts
  shared_gate,
  router,
  router_bias,
  expert_gate,
  expert_up,
  expert_down,
  latent_down,
  latent_up,
};

inline constexpr std::size_t kRoles = static_cast<std::size_t>(Role::latent_up) + 1;

// BF16 unless set.
class RoleFormats {
 public:
  WeightFormat& operator[](Role role) { return formats_[static_cast<std::size_t>(role)]; }
  WeightFormat operator[](Role role) const { return formats_[static_cast<std::size_t>(role)]; }
  friend bool operator==(const RoleFormats&, const RoleFormats&) = default;

 private:
  std::array<WeightFormat, kRoles> formats_{};
};

}  // namespace racktwin
