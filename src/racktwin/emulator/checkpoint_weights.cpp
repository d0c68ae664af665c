#include "racktwin/emulator/checkpoint_weights.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/parts.hpp"

namespace racktwin::emulator {
namespace {

constexpr std::string_view kLayers = "model.layers.";

std::string_view module_of(Role role, bool is_latent) {
  switch (role) {
    case Role::embedding:
      return "model.embed_tokens";
    case Role::head:
      return "lm_head";
    case Role::final_norm:
      return "model.norm";
    case Role::query_norm:
      return is_latent ? "q_a_layernorm" : "q_norm";
    case Role::key_norm:
      return is_latent ? "kv_a_layernorm" : "k_norm";
    case Role::router:
      return "gate";
    default:
      return checkpoint_modules(role).front();
  }
}

bool is_among(Role role, std::initializer_list<Role> roles) {
  return std::ranges::count(roles, role) > 0;
}

// Tensors that the arithmetic does without.
bool is_spare(const std::string& name, const Model& model) {
  const auto ends_with = [&](const char* ending) { return name.ends_with(ending); };
  if (std::ranges::any_of(std::array{".inv_freq", ".k_scale", ".v_scale", ".q_scale", ".kv_scale"},
                          ends_with)) {
    return true;
  }
  const bool is_draft =
      !model.draft_blocks.empty() && name.starts_with(fmt::format("{}{}.", kLayers, model.layers()));
  return is_draft || !name.starts_with(kLayers);
}

}  // namespace

CheckpointWeights::CheckpointWeights(const std::string& folder, Model model, const Conventions& conventions)
    : checkpoint_(folder),
      model_(std::move(model)),
      attention_bias_(conventions.attention_bias),
      feed_forward_bias_(conventions.feed_forward_bias) {
  check(folder);
}

void CheckpointWeights::check(const std::string& folder) const {
  std::set<std::string> used;
  for (int block = Visit::kNoBlock; block < std::ssize(model_.blocks); ++block) {
    for (const TensorShape& shape : tensors_in(model_, block)) {
      for (int expert = 0; expert < shape.copies; ++expert) {
        const Location location = locate({block, shape.role, expert}, shape);
        checkpoint_.require_shape(location.name, location.shape);
        if (!location.bias.empty()) checkpoint_.require_shape(location.bias, {location.shape[0]});
        used.insert({location.name, location.bias});
      }
    }
  }
  // Passing over a bias, a layer or a smoothing scale would give a wrong answer.
  for (const std::string& name : checkpoint_.names()) {
    if (used.contains(name) || is_spare(name, model_)) continue;
    throw InputError(
        "{}: tensor {:?}: the model in config.json has no place for it; use the config.json that "
        "was saved with these weights",
        folder, name);
  }
}

bool CheckpointWeights::has_bias(TensorId id) const {
  if (is_among(id.role, {Role::gate, Role::up, Role::down})) return feed_forward_bias_;
  if (id.role == Role::query) {
    return attention_bias_ && std::holds_alternative<Attention>(model_.blocks[id.block].shape);
  }
  return attention_bias_ &&
         is_among(id.role, {Role::key, Role::value, Role::attention_output, Role::query_down, Role::kv_down});
}

CheckpointWeights::Location CheckpointWeights::locate(TensorId id, const TensorShape& shape) const {
  Shape extents = {static_cast<std::size_t>(shape.outputs), static_cast<std::size_t>(shape.inputs)};
  if (is_among(id.role,
               {Role::final_norm, Role::input_norm, Role::query_norm, Role::key_norm, Role::router_bias})) {
    extents.pop_back();
  }
  if (id.block == Visit::kNoBlock) return {fmt::format("{}.weight", module_of(id.role, false)), extents};

  const Block& block = model_.blocks[id.block];
  const std::string layer = fmt::format("{}{}.", kLayers, block.layer);
  const bool is_latent = std::holds_alternative<LatentAttention>(block.shape);
  const bool mixes = is_latent || std::holds_alternative<Attention>(block.shape);
  if (id.role == Role::input_norm) {
    return {layer + (mixes ? "input_layernorm.weight" : "post_attention_layernorm.weight"), extents};
  }
  std::string module = layer + (mixes ? "self_attn." : "mlp.");
  if (std::holds_alternative<Experts>(block.shape)) {
    if (checkpoint_.contains(layer + "block_sparse_moe.gate.weight")) module = layer + "block_sparse_moe.";
    if (id.role == Role::router_bias) return {module + "gate.e_score_correction_bias", extents};
    if (is_among(id.role, {Role::expert_gate, Role::expert_up, Role::expert_down})) {
      return locate_expert(module + "experts.", id, shape);
    }
    if (id.role != Role::router) module += "shared_experts.";
  }
  module += module_of(id.role, is_latent);
  return {module + ".weight", extents, 0, has_bias(id) ? module + ".bias" : ""};
}

CheckpointWeights::Location CheckpointWeights::locate_expert(const std::string& module, TensorId id,
                                                             const TensorShape& shape) const {
  const std::size_t outputs = shape.outputs;
  const std::size_t inputs = shape.inputs;
  const std::size_t experts = shape.copies;
  // transformers 5 stacks the experts, with each one's gate rows before its up rows.
  if (checkpoint_.contains(module + "gate_up_proj")) {
    if (id.role == Role::expert_down)
      return {module + "down_proj", {experts, outputs, inputs}, id.expert * outputs};
    const int half = 2 * id.expert + (id.role == Role::expert_up ? 1 : 0);
    return {module + "gate_up_proj", {experts, 2 * outputs, inputs}, half * outputs};
  }
  const bool has_mixtral_names =
      module.ends_with("block_sparse_moe.experts.") && !checkpoint_.contains(module + "0.up_proj.weight");
  const std::vector<std::string_view> names = checkpoint_modules(id.role);
  const std::string_view name = split(has_mixtral_names ? names.back() : names.front(), '.').back();
  return {fmt::format("{}{}.{}.weight", module, id.expert, name), {outputs, inputs}};
}

Tensor CheckpointWeights::read(TensorId id, const TensorShape& shape) const {
  constexpr std::size_t kValuesAtOnce = std::size_t{1} << 22;
  const Location location = locate(id, shape);
  const TensorInfo info = checkpoint_.info(location.name);
  Tensor tensor{.values = std::vector<float>(static_cast<std::size_t>(shape.outputs) * shape.inputs),
                .format = info.format,
                .input_amax = info.input_amax};
  const Matrix whole{tensor.values.data(), tensor.values.size() / info.columns, info.columns};
  // The file's pages are dropped as they are decoded, so that they never add to the floats.
  const std::size_t band = divide_up(kValuesAtOnce, info.columns);
  for (std::size_t row = 0; row < whole.rows; row += band) {
    checkpoint_.read_rows(location.name, location.first_row + row,
                          whole.slice_rows(row, std::min(band, whole.rows - row)));
    checkpoint_.release(location.name);
  }
  if (!location.bias.empty()) tensor.bias = checkpoint_.read(location.bias);
  return tensor;
}

}  // namespace racktwin::emulator
