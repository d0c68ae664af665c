#include "racktwin/model/parts.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/text.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

struct RoleRow {
  Role role;
  std::string_view name;
  std::string_view group;
};

constexpr auto kQuantisable = std::to_array<RoleRow>({
    {Role::query, "query", "attention"},
    {Role::key, "key", "attention"},
    {Role::value, "value", "attention"},
    {Role::attention_gate, "attention_gate", "attention"},
    {Role::attention_output, "attention_output", "attention"},
    {Role::query_down, "query_down", "attention"},
    {Role::query_up, "query_up", "attention"},
    {Role::kv_down, "kv_down", "attention"},
    {Role::kv_up, "kv_up", "attention"},
    {Role::output_down, "output_down", "attention"},
    {Role::compressor, "compressor", "attention"},
    {Role::index_query, "index_query", "indexer"},
    {Role::index_key, "index_key", "indexer"},
    {Role::recurrent_input, "recurrent_input", "recurrent"},
    {Role::recurrent_output, "recurrent_output", "recurrent"},
    {Role::gate, "gate", "dense"},
    {Role::up, "up", "dense"},
    {Role::down, "down", "dense"},
    {Role::expert_gate, "expert_gate", "experts"},
    {Role::expert_up, "expert_up", "experts"},
    {Role::expert_down, "expert_down", "experts"},
    {Role::latent_down, "latent_down", "latent"},
    {Role::latent_up, "latent_up", "latent"},
});

constexpr std::string_view kWeightOnly = "-weight-only";

const RoleRow* row_of(Role role) {
  const auto* row = std::ranges::find(kQuantisable, role, &RoleRow::role);
  return row == kQuantisable.end() ? nullptr : row;
}

bool set_in_blocks(std::vector<Block>& blocks, std::string_view part, WeightFormat format) {
  bool found = false;
  for (Block& block : blocks) {
    for (const Role role : quantisable_roles(block.shape)) {
      if (part != "weights" && part != group_of(block.shape, role) && part != row_of(role)->name) continue;
      block.formats[role] = format;
      found = true;
    }
  }
  return found;
}

}  // namespace

const std::vector<std::string>& block_kinds() {
  static const std::vector<std::string> kinds = {
      "attention", "latent_attention", "compressed_attention", "recurrent", "dense", "experts"};
  return kinds;
}

std::vector<Role> quantisable_roles(const BlockShape& shape) {
  std::vector<Role> roles;
  for (const TensorShape& tensor : tensors_of(shape, 1)) {
    if (row_of(tensor.role) != nullptr) roles.push_back(tensor.role);
  }
  return roles;
}

std::string_view group_of(const BlockShape& shape, Role role) {
  const RoleRow* row = row_of(role);
  if (row == nullptr) return {};
  return row->group == "dense" && std::holds_alternative<Experts>(shape) ? "shared_expert" : row->group;
}

const std::vector<std::string>& part_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all = {"weights", "attention",     "indexer", "recurrent",
                                    "dense",   "shared_expert", "experts", "latent"};
    for (const RoleRow& row : kQuantisable) all.emplace_back(row.name);
    all.insert(all.end(), {"head", "draft"});
    return all;
  }();
  return names;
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
