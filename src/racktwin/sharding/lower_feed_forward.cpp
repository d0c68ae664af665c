// Blocks that treat each token by itself: dense FFNs, experts and look-ups.
#include "racktwin/sharding/segment_builder.hpp"

namespace racktwin {
namespace {

// Part `index` of `parts` of the inner width. The parts' results add up to the whole.
Value partial_ffn(SegmentBuilder& builder, Value input, bool gated, int parts, int index) {
  const Range inner = builder.part_of_inputs(Role::down, parts, index);
  std::vector weights = {builder.outputs(Role::up, inner)};
  if (gated) weights.insert(weights.begin(), builder.outputs(Role::gate, inner));
  const Value raised = builder.linear(input, std::move(weights));
  const auto kind = gated ? Pointwise::Kind::gated_activate : Pointwise::Kind::activate;
  return builder.linear(builder.pointwise(kind, raised, kNothing, inner.size()),
                        {builder.inputs(Role::down, inner)});
}

Value with_shared_expert(SegmentBuilder& builder, const Experts& block, Value routed, Value input, int parts,
                         int index) {
  if (block.shared_width == 0) return routed;
  Value shared = partial_ffn(builder, input, block.gated, parts, index);
  if (block.shared_gate) {
    const Value gate = builder.linear(input, {builder.whole(Role::shared_gate)});
    shared = builder.pointwise(Pointwise::Kind::sigmoid_gate, shared, gate, builder.hidden);
  }
  return builder.pointwise(Pointwise::Kind::add, routed, shared, builder.hidden);
}

// Routes the rows of `input`. With `exchange` they travel to their experts and the result is whole. Otherwise
// every rank has the same rows, and the result is this rank's part of a sum over the stage.
Value routed_experts(SegmentBuilder& builder, const Experts& block, Value input, bool exchange) {
  const Layout& layout = builder.layout;
  const int in_stage = index_of(layout, builder.rank) % layout.stage_ranks();
  const int expert_tp =
      builder.options.for_training ? builder.options.training_expert_tp : layout.expert_tp();
  const ExpertSlots slots{
      .experts = block.count,
      .ranks = layout.ep,
      .per_rank = divide_up(block.count + (layout.ep > 1 ? builder.options.redundant_experts : 0), layout.ep),
      .rank = in_stage / expert_tp % layout.ep};
  const Range inner = builder.part_of_inputs(Role::expert_down, expert_tp, in_stage % expert_tp);
  const Rows rows = builder.rows_of(input);

  Value judged = input;
  if (builder.has(Role::router_norm)) {
    judged = builder.norm(input, Role::router_norm, {0, builder.hidden});
    input = builder.norm(input, Role::input_norm, {0, builder.hidden});
  }
  const Value logits = builder.linear(judged, {builder.whole(Role::router)}, Work::experts);
  const Value routes =
      builder.add({Route{block},
                   Work::experts,
                   {logits, kNothing},
                   rows,
                   2 * block.top_k,
                   builder.wholes({Role::router_bias, Role::expert_table, Role::expert_scales})});
  const bool is_latent = block.latent_dim > 0;
  const Value tokens = is_latent ? builder.linear(input, {builder.whole(Role::latent_down)}) : input;
  const int width = builder.width_of(tokens);

  Experts shard = block;
  shard.width = inner.size();
  Op run{RunExperts{shard, slots},
         Work::experts,
         {tokens, routes},
         rows,
         width,
         {builder.outputs(Role::expert_up, inner), builder.inputs(Role::expert_down, inner)}};
  if (block.gated) run.weights.insert(run.weights.begin(), builder.outputs(Role::expert_gate, inner));
  for (WeightSlice& slice : run.weights) slice.copies = slots.per_rank;

  if (exchange) {
    // Tokens travel in the format that the experts' first product takes.
    const Format format = builder.whole(Role::expert_up).input_format(builder.options.activations);
    const Exchange dispatch{Exchange::Direction::dispatch, slots, block.top_k, format};
    run.inputs = {builder.add({dispatch, Work::communication, {tokens, routes}, Rows::routed, width}),
                  kNothing};
    run.rows = Rows::routed;
  }
  Value result = builder.add(std::move(run));
  if (exchange) {
    const Exchange combine{Exchange::Direction::combine, slots, block.top_k, builder.options.activations};
    result = builder.add({combine, Work::communication, {result, routes}, rows, width});
  }
  return is_latent ? builder.linear(result, {builder.whole(Role::latent_up)}) : result;
}

}  // namespace

Value lower_block(SegmentBuilder& builder, const DenseFfn& block, Value input) {
  return builder.all_reduce(partial_ffn(builder, input, block.gated, builder.layout.tp, builder.rank.tp),
                            Group::tensor);
}

Value lower_block(SegmentBuilder& builder, const Experts& block, Value input) {
  const Layout& layout = builder.layout;
  // Ranks with different tokens and whole experts exchange tokens. Tensor ranks first divide their common
  // rows.
  if (builder.options.for_training ||
      (group_size(layout, Group::data) > 1 && layout.expert_tp() == 1 && !builder.options.gathers_tokens)) {
    const Value share = builder.take_rows(input, Rows::share);
    const Value routed = routed_experts(builder, block, share, true);
    const Value update = with_shared_expert(builder, block, routed, share, 1, 0);
    return builder.options.for_training ? update : builder.gather_rows(update, Group::tensor, Rows::local);
  }
  // Otherwise every rank sees every token, and the partial results are summed over the stage.
  const Value all = builder.gather_rows(input, Group::data, Rows::worker);
  const Value routed =
      builder.reduce_scatter(routed_experts(builder, block, all, false), Group::data, Rows::local);
  return builder.all_reduce(with_shared_expert(builder, block, routed, input, layout.tp, builder.rank.tp),
                            Group::tensor);
}

// The table's rows are spread over the stage, so every rank looks up every token.
Value lower_block(SegmentBuilder& builder, const Lookup& block, Value input) {
  const Layout& layout = builder.layout;
  const int width = block.reads * block.width;
  const Range rows =
      share_of(block.rows, layout.stage_ranks(), index_of(layout, builder.rank) % layout.stage_ranks());
  const Value part = builder.add({LookUp{block},
                                  Work::pointwise,
                                  {kNothing, kNothing},
                                  group_size(layout, Group::data) > 1 ? Rows::worker : Rows::local,
                                  width,
                                  {builder.outputs(Role::lookup_table, rows)}});
  const Value read =
      builder.all_reduce(builder.reduce_scatter(part, Group::data, Rows::local), Group::tensor);
  Value gates = builder.linear(block.ngram > 1 ? read : input, {builder.whole(Role::lookup_gate)});
  if (block.ngram > 1) gates = builder.pointwise(Pointwise::Kind::match, gates, input, 1);
  const auto gated = [&](Value value) {
    return builder.pointwise(Pointwise::Kind::sigmoid_gate, value, gates, builder.width_of(value));
  };
  const WeightSlice output = builder.whole(Role::lookup_output);
  return block.ngram > 1 ? gated(builder.linear(read, {output})) : builder.linear(gated(read), {output});
}

}  // namespace racktwin
