#include "racktwin/model/config_small.hpp"

#include <algorithm>

#include "racktwin/model/limits.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

// Routed experts' biases are left out: small weights count as active, and most of those are not.
bool has_bias(const Config& config, Role role) {
  const bool everywhere = config.flag("use_bias");
  const bool in_attention = config.flag("attention_bias", everywhere);
  switch (role) {
    case Role::query:
    case Role::key:
    case Role::value:
    case Role::query_down:
    case Role::kv_down:
      return config.flag("qkv_bias", in_attention);
    case Role::attention_output:
      return config.flag("attention_out_bias", in_attention);
    case Role::gate:
    case Role::up:
    case Role::down:
      return config.flag("mlp_bias", everywhere);
    case Role::input_norm:
    case Role::final_norm:
      return config.flag("norm_bias");
    case Role::convolution:
      return config.flag("conv_bias");
    case Role::recurrent_input:
    case Role::recurrent_output:
      return config.flag("mamba_proj_bias");
    default:
      return false;
  }
}

std::int64_t biases(const Config& config, const std::vector<TensorShape>& tensors) {
  std::int64_t total = 0;
  for (const TensorShape& tensor : tensors) {
    if (has_bias(config, tensor.role)) total += tensor.outputs;
  }
  return total;
}

// Its decay's rate and step, its skip connection, and the norm of its result.
std::int64_t own_vectors(const Recurrent& block) {
  switch (block.rule) {
    case Recurrent::Rule::gated_delta:
      return 2 * block.heads + block.head_dim;
    case Recurrent::Rule::kimi_delta:
      return block.heads + block.width() + block.head_dim;
    case Recurrent::Rule::mamba2:
      return 3 * block.heads + block.width();
    case Recurrent::Rule::mamba:
      return 2 * std::int64_t{block.width()};
    case Recurrent::Rule::convolution:
      break;
  }
  return 0;
}

std::int64_t small_in_block(const Config& config, const BlockShape& shape, const Model& model) {
  const std::int64_t hidden = model.hidden;
  std::int64_t total = biases(config, tensors_of(shape, model.hidden));
  if (const auto* block = std::get_if<Recurrent>(&shape)) total += own_vectors(*block);
  if (const auto* block = std::get_if<Attention>(&shape))
    total += hidden * block->heads * config.count_or_zero("d_rel", kMostSmall);
  if (const std::int64_t rank = config.count_or_zero("hc_lowrank", kWidestHead); rank > 0) {
    // Two matrices of this rank mix the streams, where the block counts n + 2 rows for each.
    const std::int64_t streams = model.residual_streams;
    total += std::max<std::int64_t>(0, 2 * rank + streams + 1 - streams * (streams + 2)) * streams * hidden;
  }
  return total;
}

std::int64_t small_around_blocks(const Config& config, const Model& model) {
  const std::int64_t hidden = model.hidden;
  const std::string positions = config.text("position_embedding_type", "");
  std::int64_t rows = config.count_or_zero("type_vocab_size", kLargestVocabulary);
  rows += config.count_or_zero("additional_vocab_size", kLargestVocabulary);
  if (positions == "absolute" || positions == "learned_absolute")
    rows += config.count("max_position_embeddings", kLargestVocabulary);
  // Square matrices before the head, and around Gemma 3n's parallel streams.
  rows += hidden * config.count_or_zero("head_transforms", kMostSmall);
  rows += 2 * hidden * (config.count_or("altup_num_inputs", kMostSmall, 1) - 1);
  rows += std::int64_t{2} * config.count_or_zero("laurel_rank", kWidestHead) * model.layers();
  rows += std::int64_t{2} * config.count_or_zero("hc_lowrank", kWidestHead) * model.residual_streams;
  return rows * hidden + biases(config, tensors_of(model)) +
         (config.flag("lm_head_bias") ? model.vocabulary : 0);
}

// EAGLE-3's first attention reads the token's embedding beside the hidden state, each through its own norm.
std::int64_t widened_inputs(const Model& model) {
  std::int64_t total = model.hidden;
  for (const TensorShape& tensor : tensors_of(model.blocks.front().shape, model.hidden)) {
    for (const Role role : {Role::query, Role::key, Role::value, Role::query_down, Role::kv_down})
      total += tensor.role == role ? tensor.elements() : 0;
  }
  return total;
}

}  // namespace

std::int64_t count_small_parameters(const Config& config, const Model& model) {
  std::int64_t total = small_around_blocks(config, model);
  for (const Block& block : model.blocks) total += small_in_block(config, block.shape, model);
  return total + (model.joined_states > 2 ? widened_inputs(model) : 0);
}

}  // namespace racktwin
