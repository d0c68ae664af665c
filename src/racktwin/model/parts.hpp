#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/model/model.hpp"

// Names for blocks and for the weights that can be quantised, as model files and recipes write them.
namespace racktwin {

// In the order of BlockShape.
const std::vector<std::string>& block_kinds();

std::string_view name_of(Role role);

// Attention of any of the three kinds.
bool attends(const BlockShape& shape);
// Its top_k is 0 if the block has none.
Indexer indexer_of(const BlockShape& shape);
bool has_experts_beside(std::span<const Block> blocks, int index);

// Norms, routers and convolutions are not among them: they stay 16 bits or wider.
std::vector<Role> quantisable_roles(const BlockShape& shape, std::string_view part = "weights");

// "attention", "indexer", "recurrent", "dense", "shared_expert", "experts", "latent" or "lookup".
std::string_view group_of(const BlockShape& shape, Role role);

// What checkpoints call a role that can be quantised, transformers' name first. Expert 0 stands for all.
std::vector<std::string_view> checkpoint_modules(Role role);

// "weights" (all in the blocks), the groups, single roles, "head" and "draft": from wide to narrow.
const std::vector<std::string>& part_names();
std::string parse_part(std::string_view name);

// `part` is one of part_names(). False if there are no such weights.
bool set_format(Block& block, std::string_view part, WeightFormat format);
bool set_format(Model& model, std::string_view part, WeightFormat format);
void set_every_format(Model& model, Format format);

// A format's name, with "-weight-only" where activations stay 16-bit. int4 always is.
WeightFormat parse_weight_format(std::string_view name);
std::string name_of(WeightFormat format);

}  // namespace racktwin
