#include "racktwin/model/parts.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

// In the order of Role.
constexpr std::string_view kRoleNames =
    "embedding head final_norm draft_input input_norm output_norm layer_scale stream_mix stream_bias "
    "query key value attention_gate attention_output query_norm key_norm sinks query_down query_up "
    "kv_down kv_up output_down compressor compressor_bias compressor_norm index_query index_key "
    "index_bias index_norm index_query_norm recurrent_input convolution decay_down decay_up decay_rate "
    "decay_bias skip recurrent_norm recurrent_output gate up down lookup_table lookup_gate lookup_output "
    "patch_embedding class_embedding patch_positions projector shared_gate router router_bias router_norm "
    "expert_table expert_scales joint_norm expert_gate expert_up expert_down latent_down latent_up";
static_assert(std::ranges::count(kRoleNames, ' ') + 1 == kRoles);

struct RoleRow {
  Role role;
  std::string_view group;
  std::string_view modules;
};

constexpr auto kQuantisable = std::to_array<RoleRow>({
    {Role::query, "attention", "q_proj qkv_proj"},
    {Role::key, "attention", "k_proj qkv_proj"},
    {Role::value, "attention", "v_proj qkv_proj"},
    {Role::attention_gate, "attention", "q_proj qkv_proj"},
    {Role::attention_output, "attention", "o_proj wo_b"},
    {Role::query_down, "attention", "q_a_proj wq_a"},
    {Role::query_up, "attention", "q_b_proj wq_b"},
    {Role::kv_down, "attention", "kv_a_proj_with_mqa wkv"},
    {Role::kv_up, "attention", "kv_b_proj"},
    {Role::output_down, "attention", "wo_a"},
    {Role::compressor, "attention", "compressor.wkv"},
    {Role::index_query, "indexer", "indexer.wq_b"},
    {Role::index_key, "indexer", "indexer.wk indexer.compressor.wkv"},
    {Role::recurrent_input, "recurrent", "in_proj in_proj_qkv in_proj_qkvz"},
    {Role::recurrent_output, "recurrent", "out_proj"},
    {Role::lookup_table, "lookup", "engram.embed"},
    {Role::lookup_gate, "lookup", "engram.wkv"},
    {Role::lookup_output, "lookup", "engram.wkv"},
    {Role::gate, "dense", "gate_proj gate_up_proj w1"},
    {Role::up, "dense", "up_proj gate_up_proj w3"},
    {Role::down, "dense", "down_proj w2"},
    {Role::expert_gate, "experts", "0.gate_proj gate_up_proj 0.w1"},
    {Role::expert_up, "experts", "0.up_proj gate_up_proj 0.w3"},
    {Role::expert_down, "experts", "0.down_proj down_proj 0.w2"},
    {Role::latent_down, "latent", "fc1_latent_proj"},
    {Role::latent_up, "latent", "fc2_latent_proj"},
});

constexpr std::string_view kWeightOnly = "-weight-only";

const RoleRow* row_of(Role role) {
  const auto* row = std::ranges::find(kQuantisable, role, &RoleRow::role);
  return row == kQuantisable.end() ? nullptr : row;
}

bool set_in_blocks(std::vector<Block>& blocks, std::string_view part, WeightFormat format) {
  bool found = false;
  for (Block& block : blocks) found |= set_format(block, part, format);
  return found;
}

}  // namespace

const std::vector<std::string>& block_kinds() {
  static const std::vector<std::string> kinds = {
      "attention", "latent_attention", "compressed_attention", "recurrent", "dense", "experts", "lookup"};
  return kinds;
}

std::string_view name_of(Role role) {
  static const std::vector<std::string_view> names = split(kRoleNames, ' ');
  return names[static_cast<std::size_t>(role)];
}

bool attends(const BlockShape& shape) {
  return std::visit([](const auto& block) { return requires { block.indexer; }; }, shape);
}

Indexer indexer_of(const BlockShape& shape) {
  const auto find = [](const auto& block) {
    if constexpr (requires { block.indexer; }) {
      return block.indexer;
    } else {
      return Indexer();
    }
  };
  return std::visit(find, shape);
}

bool has_experts_beside(std::span<const Block> blocks, int index) {
  const auto* next =
      index + 1 < std::ssize(blocks) ? std::get_if<Experts>(&blocks[index + 1].shape) : nullptr;
  return next != nullptr && next->beside_dense;
}

std::vector<Role> quantisable_roles(const BlockShape& shape, std::string_view part) {
  std::vector<Role> roles;
  for (const TensorShape& tensor : tensors_of(shape, 1)) {
    const RoleRow* row = row_of(tensor.role);
    if (row != nullptr &&
        (part == "weights" || part == name_of(row->role) || part == group_of(shape, tensor.role)))
      roles.push_back(tensor.role);
  }
  return roles;
}

std::string_view group_of(const BlockShape& shape, Role role) {
  const RoleRow* row = row_of(role);
  if (row == nullptr) return {};
  return row->group == "dense" && std::holds_alternative<Experts>(shape) ? "shared_expert" : row->group;
}

std::vector<std::string_view> checkpoint_modules(Role role) {
  return split(row_of(role)->modules, ' ');
}

const std::vector<std::string>& part_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all = {"weights",       "attention", "indexer", "recurrent", "dense",
                                    "shared_expert", "experts",   "latent",  "lookup"};
    for (const RoleRow& row : kQuantisable) all.emplace_back(name_of(row.role));
    all.insert(all.end(), {"head", "draft"});
    return all;
  }();
  return names;
}

std::string parse_part(std::string_view name) {
  for (const std::string& part : part_names()) {
    if (same_name(name, part)) return part;
  }
  throw InputError("unknown part {}; use one of {}", quote(name), join(part_names(), ", "));
}

bool set_format(Block& block, std::string_view part, WeightFormat format) {
  const std::vector<Role> roles = quantisable_roles(block.shape, part);
  for (const Role role : roles) block.formats[role] = format;
  return !roles.empty();
}

bool set_format(Model& model, std::string_view part, WeightFormat format) {
  if (part == "head") {
    if (!model.tied_embeddings) model.formats[Role::head] = format;
    return !model.tied_embeddings;
  }
  if (part == "draft") return set_in_blocks(model.draft_blocks, "weights", format);
  const bool in_draft = set_in_blocks(model.draft_blocks, part, format);
  return set_in_blocks(model.blocks, part, format) || in_draft;
}

void set_every_format(Model& model, Format format) {
  for (std::size_t role = 0; role < kRoles; ++role) model.formats[static_cast<Role>(role)] = {format};
  for (Block& block : model.blocks) block.formats = model.formats;
  for (Block& block : model.draft_blocks) block.formats = model.formats;
}

WeightFormat parse_weight_format(std::string_view name) {
  const bool weight_only = lower_case(name).ends_with(kWeightOnly);
  const Format format = parse_format(name.substr(0, name.size() - (weight_only ? kWeightOnly.size() : 0)));
  return {format, weight_only || format == Format::int4};
}

std::string name_of(WeightFormat format) {
  const bool marked = format.weight_only && format.format != Format::int4;
  return std::string(name_of(format.format)).append(marked ? kWeightOnly : "");
}

}  // namespace racktwin
