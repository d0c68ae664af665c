#include <utility>

#include "racktwin/model/tower.hpp"
#include "racktwin/sharding/segment_builder.hpp"

namespace racktwin {

// Visits number the projector's matrices on from the blocks.
Pass vision_pass(const Tower& tower, int tp, Rank rank, const LoweringOptions& options) {
  const Layout layout{.tp = splits_heads(tower.blocks, tp) ? tp : 1};
  RoleFormats formats;
  for (std::size_t role = 0; role < kRoles; ++role) formats[static_cast<Role>(role)] = {options.activations};
  const auto builder_for = [&](std::vector<TensorShape> tensors) {
    return SegmentBuilder(tower.hidden, 1, layout, {.tp = rank.tp % layout.tp}, options, std::move(tensors),
                          formats);
  };
  Pass pass;
  const auto visit = [&](std::vector<Op> ops, int block) {
    auto segment = std::ranges::find(pass.segments, ops, &Segment::ops);
    if (segment == pass.segments.end()) segment = pass.segments.insert(segment, {std::move(ops)});
    ++segment->repeats;
    pass.visits.push_back({static_cast<int>(segment - pass.segments.begin()), block});
  };

  SegmentBuilder entry = builder_for({{Role::patch_embedding, tower.hidden, tower.patch_inputs}});
  const Value embedded = entry.linear(entry.add({.action = TakePatches{}, .width = tower.patch_inputs}),
                                      {entry.whole(Role::patch_embedding)});
  entry.add({PlacePatches{}, Work::pointwise, {embedded, kNothing}, Rows::local, tower.hidden});
  visit(entry.finish(), Visit::kNoBlock);

  int index = 0;
  for (const Block& block : tower.blocks)
    visit(block_ops(builder_for(tensors_of(block.shape, tower.hidden)), block.shape), index++);

  Rows rows = Rows::local;
  for (const Projection& matrix : tower.projector) {
    SegmentBuilder builder = builder_for({{Role::projector, matrix.outputs, matrix.inputs}});
    const Rows wanted = matrix.merged ? Rows::merged : Rows::local;
    Op input{View{}, Work::pointwise, {kResidual, kNothing}, wanted, matrix.inputs};
    if (&matrix != tower.projector.data()) input.action = Pointwise{Pointwise::Kind::activate};
    if (std::exchange(rows, wanted) != wanted) input.action = JoinPatches{};
    builder.linear(builder.add(std::move(input)), {builder.whole(Role::projector)});
    visit(builder.finish(), index++);
  }
  return pass;
}

}  // namespace racktwin
