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
  layer_scale,  // one number, by which a layer multiplies the whole stream
  stream_mix,   // of hyper-connections; the model's own joins the streams before the head
  stream_bias,  // with the scales of the mix's parts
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
  compressor_bias,  // of the gates, for each place in a run of tokens
  compressor_norm,
  index_query,
  index_key,  // with the per-head score weights, and the indexer's own compressor
  index_bias,
  index_norm,
  index_query_norm,
  // Recurrent
  recurrent_input,
  convolution,
  decay_down,
  decay_up,
  decay_rate,  // its logarithm
  decay_bias,
  skip,
  recurrent_norm,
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
  class_embedding,
  patch_positions,
  projector,
  // Experts
  shared_gate,
  router,
  router_bias,
  router_norm,
  expert_table,  // each token id's experts
  expert_scales,
  joint_norm,  // of the sum of experts and the dense block beside them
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
