#pragma once

#include "racktwin/model/tensors.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {

// Writes the ops of one segment for one rank. A collective over a group of one writes nothing.
class SegmentBuilder {
 public:
  SegmentBuilder(int hidden_width, int streams, const Layout& worker_layout, Rank own_rank,
                 const LoweringOptions& lowering, std::vector<TensorShape> tensors,
                 const RoleFormats& formats);

  const Layout& layout;
  const Rank rank;
  const LoweringOptions& options;
  const int hidden;
  const int residual_width;

  bool has(Role role) const;
  WeightSlice whole(Role role) const;
  WeightSlice outputs(Role role, Range range) const;
  WeightSlice inputs(Role role, Range range) const;
  // Of those of the roles that the block has.
  std::vector<WeightSlice> wholes(std::initializer_list<Role> roles) const;
  // Part `index` of `parts` of the inputs of `role`, in whole quantisation blocks.
  Range part_of_inputs(Role role, int parts, int index) const;

  Value add(Op op);
  Value norm(Value input, Role role, Range columns);
  Value linear(Value input, std::vector<WeightSlice> weights, Work work = Work::projections);
  Value grouped_linear(Value input, std::vector<WeightSlice> weights, int groups);
  Value pointwise(Pointwise::Kind kind, Value first, Value second, int width);
  Value mean_squares(Value input, const SplitNorm& norm, int slots);
  Value split_norm(Value input, const SplitNorm& norm, int slots, std::vector<WeightSlice> gains);
  Value keep(Value value, Carried name);
  Value recall(Carried name, Rows rows, int width);
  Value take_rows(Value input, Rows rows);
  Value view(Value input, Rows rows, Range columns);
  Value all_reduce(Value input, Group group);
  Value gather_rows(Value input, Group group, Rows rows);
  Value gather_columns(Value input, Group group, int width);
  Value reduce_scatter(Value input, Group group, Rows rows);
  Value reduce_scatter_columns(Value input, Group group);
  Value alltoall(Value input, Group group, Rows rows);

  Rows residual_rows() const { return options.for_training ? Rows::share : Rows::local; }
  Rows rows_of(Value value) const { return value == kResidual ? residual_rows() : ops_[value].rows; }
  int width_of(Value value) const { return value == kResidual ? residual_width : ops_[value].width; }
  std::vector<Op> finish() { return std::move(ops_); }

 private:
  Value communicate(Value input, const Communicate& action, Rows rows, int width);

  std::vector<TensorShape> tensors_;
  RoleFormats formats_;
  std::vector<Op> ops_;
};

// Each takes the normalised residual stream, and gives what the block adds to it.
Value lower_block(SegmentBuilder& builder, const Attention& block, Value input);
Value lower_block(SegmentBuilder& builder, const LatentAttention& block, Value input);
Value lower_block(SegmentBuilder& builder, const CompressedAttention& block, Value input);
Value lower_block(SegmentBuilder& builder, const Recurrent& block, Value input);
Value lower_block(SegmentBuilder& builder, const DenseFfn& block, Value input);
Value lower_block(SegmentBuilder& builder, const Experts& block, Value input);
Value lower_block(SegmentBuilder& builder, const Lookup& block, Value input);

// A whole block: from the residual stream, and back into it. A dense block with experts beside it leaves its
// result to them.
std::vector<Op> block_ops(SegmentBuilder builder, const BlockShape& shape, bool has_experts_beside = false);
bool splits_heads(const std::vector<Block>& blocks, int tp);

// Tensor ranks take whole heads, or else each runs all of it.
Pass vision_pass(const Tower& tower, int tp, Rank rank, const LoweringOptions& options);

}  // namespace racktwin
