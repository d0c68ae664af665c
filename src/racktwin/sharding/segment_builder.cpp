#include "racktwin/sharding/segment_builder.hpp"

#include <stdexcept>

namespace racktwin {

SegmentBuilder::SegmentBuilder(int hidden_width, int streams, const Layout& worker_layout, Rank own_rank,
                               const LoweringOptions& lowering, std::vector<TensorShape> tensors,
                               const RoleFormats& formats)
    : layout(worker_layout),
      rank(own_rank),
      options(lowering),
      hidden(hidden_width),
      residual_width(hidden_width * streams),
      tensors_(std::move(tensors)),
      formats_(formats) {}

bool SegmentBuilder::has(Role role) const {
  return std::ranges::find(tensors_, role, &TensorShape::role) != tensors_.end();
}

WeightSlice SegmentBuilder::whole(Role role) const {
  const auto tensor = std::ranges::find(tensors_, role, &TensorShape::role);
  if (tensor == tensors_.end()) throw std::logic_error("lowering asked for a tensor that the block lacks");
  return {
      .role = role, .outputs = {0, tensor->outputs}, .inputs = {0, tensor->inputs}, .format = formats_[role]};
}

WeightSlice SegmentBuilder::outputs(Role role, Range range) const {
  WeightSlice slice = whole(role);
  slice.outputs = range;
  return slice;
}

WeightSlice SegmentBuilder::inputs(Role role, Range range) const {
  WeightSlice slice = whole(role);
  slice.inputs = range;
  return slice;
}

std::vector<WeightSlice> SegmentBuilder::wholes(std::initializer_list<Role> roles) const {
  std::vector<WeightSlice> slices;
  for (const Role role : roles) {
    if (has(role)) slices.push_back(whole(role));
  }
  return slices;
}

Range SegmentBuilder::part_of_inputs(Role role, int parts, int index) const {
  return share_of(whole(role).inputs.size(), parts, index, traits(formats_[role].format).block_columns);
}

Value SegmentBuilder::add(Op op) {
  ops_.push_back(std::move(op));
  return static_cast<Value>(ops_.size()) - 1;
}

Value SegmentBuilder::norm(Value input, Role role, Range columns) {
  return add(
      {Norm{columns}, Work::pointwise, {input, kNothing}, rows_of(input), columns.size(), {whole(role)}});
}

Value SegmentBuilder::linear(Value input, std::vector<WeightSlice> weights, Work work) {
  int width = 0;
  for (const WeightSlice& slice : weights) width += slice.outputs.size();
  // Tensor ranks divide either the rows or the weights.
  const auto is_sliced = [&](const WeightSlice& slice) {
    return slice.elements() < whole(slice.role).elements();
  };
  const bool gathers = rows_of(input) == Rows::share && std::ranges::any_of(weights, is_sliced);
  return add(
      {Linear{}, work, {input, kNothing}, gathers ? Rows::local : rows_of(input), width, std::move(weights)});
}

Value SegmentBuilder::grouped_linear(Value input, std::vector<WeightSlice> weights, int groups) {
  const Value product = linear(input, std::move(weights));
  ops_[product].action = Linear{groups};
  return product;
}

Value SegmentBuilder::mean_squares(Value input, const SplitNorm& norm, int slots) {
  return communicate(input, {Collective::all_reduce, Group::tensor, Rows::local, slots, norm}, Rows::local,
                     slots);
}

Value SegmentBuilder::split_norm(Value input, const SplitNorm& norm, int slots,
                                 std::vector<WeightSlice> gains) {
  const Value sums = mean_squares(input, norm, slots);
  return add({norm, Work::pointwise, {input, sums}, rows_of(input), width_of(input), std::move(gains)});
}

Value SegmentBuilder::keep(Value value, Carried name) {
  ops_[value].keeps = name;
  return value;
}

Value SegmentBuilder::recall(Carried name, Rows rows, int width) {
  return add({.action = View{.recalls = name}, .rows = rows, .width = width});
}

Value SegmentBuilder::pointwise(Pointwise::Kind kind, Value first, Value second, int width) {
  return add({Pointwise{kind}, Work::pointwise, {first, second}, rows_of(first), width});
}

Value SegmentBuilder::take_rows(Value input, Rows rows) {
  if (rows == rows_of(input) || (rows == Rows::share && layout.tp == 1)) return input;
  return add({TakeRows{}, Work::pointwise, {input, kNothing}, rows, width_of(input)});
}

Value SegmentBuilder::view(Value input, Rows rows, Range columns) {
  if (rows == rows_of(input) && columns.size() == width_of(input)) return input;
  return add({View{columns.begin}, Work::pointwise, {input, kNothing}, rows, columns.size()});
}

Value SegmentBuilder::communicate(Value input, const Communicate& action, Rows rows, int width) {
  if (group_size(layout, action.group) == 1) return input;
  if (options.for_training && action.group == Group::context) return input;
  return add({action, Work::communication, {input, kNothing}, rows, width});
}

Value SegmentBuilder::all_reduce(Value input, Group group) {
  return communicate(input, {Collective::all_reduce, group, Rows::local, width_of(input)}, residual_rows(),
                     width_of(input));
}

Value SegmentBuilder::gather_rows(Value input, Group group, Rows rows) {
  return communicate(input, {Collective::all_gather, group, rows, width_of(input)}, rows, width_of(input));
}

Value SegmentBuilder::gather_columns(Value input, Group group, int width) {
  return communicate(input, {Collective::all_gather, group, rows_of(input), width}, rows_of(input), width);
}

Value SegmentBuilder::reduce_scatter(Value input, Group group, Rows rows) {
  const int width = width_of(input);
  return communicate(input, {Collective::reduce_scatter, group, rows_of(input), width}, rows, width);
}

Value SegmentBuilder::reduce_scatter_columns(Value input, Group group) {
  const int width = width_of(input);
  return communicate(input, {Collective::reduce_scatter, group, rows_of(input), width}, rows_of(input),
                     width / group_size(layout, group));
}

Value SegmentBuilder::alltoall(Value input, Group group, Rows rows) {
  const int width = width_of(input);
  return communicate(input, {Collective::alltoall, group, rows_of(input), width}, rows,
                     width * group_size(layout, group));
}

std::vector<Op> block_ops(SegmentBuilder builder, const BlockShape& shape, bool has_experts_beside) {
  const int hidden = builder.hidden;
  const int streams = builder.residual_width / hidden;
  const Rows rows = builder.residual_rows();
  const auto mix_streams = [&](MixStreams::Side side, Value update, int width) {
    std::vector<WeightSlice> weights = builder.wholes({Role::stream_mix, Role::stream_bias});
    for (WeightSlice& slice : weights) {
      slice.format = {Format::fp32};
      slice.borrowed = side == MixStreams::Side::write;
    }
    return builder.add(
        {MixStreams{side, streams}, Work::pointwise, {kResidual, update}, rows, width, weights});
  };
  const auto norm_if_any = [&](Value value, Role role) {
    return builder.has(role) ? builder.norm(value, role, {0, hidden}) : value;
  };
  const Value read = streams > 1 ? mix_streams(MixStreams::Side::read, kNothing, hidden) : kResidual;
  // A router with a norm of its own needs the stream as it is.
  const Value input =
      builder.has(Role::router_norm) ? read : builder.norm(read, Role::input_norm, {0, hidden});
  Value update = std::visit([&](const auto& block) { return lower_block(builder, block, input); }, shape);
  update = norm_if_any(update, Role::output_norm);
  if (has_experts_beside) {
    builder.keep(update, Carried::dense_result);
    builder.add({View{}, Work::pointwise, {kResidual, kNothing}, rows, builder.residual_width});
    return builder.finish();
  }
  if (const auto* experts = std::get_if<Experts>(&shape); experts != nullptr && experts->beside_dense) {
    const Value dense = builder.recall(Carried::dense_result, rows, hidden);
    update = norm_if_any(builder.pointwise(Pointwise::Kind::add, update, dense, hidden), Role::joint_norm);
  }
  if (streams > 1) {
    mix_streams(MixStreams::Side::write, update, builder.residual_width);
  } else {
    builder.add({Pointwise{},
                 Work::pointwise,
                 {kResidual, update},
                 rows,
                 hidden,
                 builder.wholes({Role::layer_scale})});
  }
  return builder.finish();
}

}  // namespace racktwin
