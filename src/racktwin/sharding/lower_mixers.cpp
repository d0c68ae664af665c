// Blocks that mix tokens. Tensor ranks take whole heads. Context ranks each keep the cache of their own
// tokens, so queries travel to all of them and the partial results travel back.
#include "racktwin/sharding/segment_builder.hpp"

namespace racktwin {
namespace {

Range scaled(Range heads, int width) {
  return {heads.begin * width, heads.end * width};
}

Range own_heads(const SegmentBuilder& builder, int heads) {
  return share_of(heads, builder.layout.tp, builder.rank.tp);
}

// With more tensor ranks than KV heads, several ranks keep the same head.
Range own_kv_heads(const SegmentBuilder& builder, int kv_heads) {
  if (kv_heads >= builder.layout.tp) return own_heads(builder, kv_heads);
  const int head = builder.rank.tp / (builder.layout.tp / kv_heads);
  return {head, head + 1};
}

// The indexer is whole on every tensor rank. Context ranks each choose among their own entries, and then
// agree on the best of all.
Value choose_entries(SegmentBuilder& builder, const Indexer& indexer, int ratio, Value input,
                     Value query_source) {
  if (!indexer.runs()) return kNothing;
  const Value keys = builder.linear(input, {builder.whole(Role::index_key)});
  const Value own_queries = builder.linear(query_source, {builder.whole(Role::index_query)});
  const Value queries = builder.gather_rows(own_queries, Group::context, Rows::lane);
  const Value chosen = builder.add(
      {Select{indexer, ratio}, Work::attention, {queries, keys}, builder.rows_of(queries), indexer.top_k});
  return builder.gather_columns(chosen, Group::context, indexer.top_k * builder.layout.cp);
}

struct Attending {
  MixerShard shard;
  int heads = 0;
  int value_dim = 0;
  Value chosen = kNothing;
  std::vector<WeightSlice> weights;
};

Value attend(SegmentBuilder& builder, Value own_queries, Attending attending) {
  const bool partial = builder.layout.cp > 1 && !builder.options.for_training;
  const int width = attending.heads * attending.value_dim;
  const Value queries = builder.gather_rows(own_queries, Group::context, Rows::lane);
  const Value mixed = builder.add({Mix{attending.shard, partial},
                                   Work::attention,
                                   {queries, attending.chosen},
                                   builder.rows_of(queries),
                                   width + (partial ? attending.heads : 0),
                                   std::move(attending.weights)});
  if (!partial) return mixed;
  const Value parts = builder.alltoall(mixed, Group::context, Rows::local);
  return builder.add(
      {Merge{attending.heads, builder.layout.cp}, Work::pointwise, {parts, kNothing}, Rows::local, width});
}

Value project_out(SegmentBuilder& builder, Value mixed, Role role, Range columns) {
  return builder.all_reduce(builder.linear(mixed, {builder.inputs(role, columns)}), Group::tensor);
}

}  // namespace

Value lower_block(SegmentBuilder& builder, const Attention& block, Value input) {
  const Range queries = scaled(own_heads(builder, block.heads), block.head_dim);
  const Range keys = scaled(own_kv_heads(builder, block.kv_heads), block.head_dim);
  Attention shard = block;
  shard.heads = queries.size() / block.head_dim;
  shard.kv_heads = keys.size() / block.head_dim;

  std::vector weights = {builder.outputs(Role::query, queries), builder.outputs(Role::key, keys)};
  if (!block.shared_kv) weights.push_back(builder.outputs(Role::value, keys));
  if (block.output_gate) weights.push_back(builder.outputs(Role::attention_gate, queries));
  const Value projected = builder.linear(input, std::move(weights));

  Op write{WriteCache{shard}, Work::pointwise, {projected, kNothing}, Rows::local, queries.size()};
  if (block.qk_norm) write.weights = {builder.whole(Role::query_norm), builder.whole(Role::key_norm)};
  Value mixed = attend(builder, builder.add(std::move(write)), {shard, shard.heads, block.head_dim});
  if (block.output_gate)
    mixed = builder.pointwise(Pointwise::Kind::sigmoid_gate, mixed, projected, queries.size());
  return project_out(builder, mixed, Role::attention_output, queries);
}

Value lower_block(SegmentBuilder& builder, const LatentAttention& block, Value input) {
  const Range heads = own_heads(builder, block.heads);
  const Range query_rows = scaled(heads, block.nope_dim + block.rope_dim);
  LatentAttention shard = block;
  shard.heads = heads.size();

  const bool low_rank = block.query_rank > 0;
  std::vector down = {builder.whole(Role::kv_down)};
  if (low_rank) down.insert(down.begin(), builder.whole(Role::query_down));
  const Value latents = builder.linear(input, std::move(down));
  const Value query_source =
      low_rank ? builder.norm(latents, Role::query_norm, {0, block.query_rank}) : input;
  const Value raw_queries =
      builder.linear(query_source, {builder.outputs(low_rank ? Role::query_up : Role::query, query_rows)});
  const Value queries = builder.add({WriteCache{shard},
                                     Work::pointwise,
                                     {raw_queries, latents},
                                     Rows::local,
                                     query_rows.size(),
                                     {builder.whole(Role::key_norm)}});
  const Value chosen = choose_entries(builder, block.indexer, 1, input, query_source);
  const WeightSlice kv_up = builder.outputs(Role::kv_up, scaled(heads, block.nope_dim + block.value_dim));
  const Value mixed = attend(builder, queries, {shard, shard.heads, block.value_dim, chosen, {kv_up}});
  return project_out(builder, mixed, Role::attention_output, scaled(heads, block.value_dim));
}

Value lower_block(SegmentBuilder& builder, const CompressedAttention& block, Value input) {
  const Range query_rows = scaled(own_heads(builder, block.heads), block.head_dim);
  const Range grouped = scaled(own_heads(builder, block.output_groups), block.output_rank);
  CompressedAttention shard = block;
  shard.heads = query_rows.size() / block.head_dim;

  std::vector down = {builder.whole(Role::query_down), builder.whole(Role::kv_down)};
  if (builder.has(Role::compressor)) down.push_back(builder.whole(Role::compressor));
  const Value latents = builder.linear(input, std::move(down));
  const Value query_source = builder.norm(latents, Role::query_norm, {0, block.query_rank});
  const Value raw_queries = builder.linear(query_source, {builder.outputs(Role::query_up, query_rows)});
  const Value queries = builder.add(
      {WriteCache{shard}, Work::pointwise, {raw_queries, latents}, Rows::local, query_rows.size()});
  const Value chosen = choose_entries(builder, block.indexer, block.ratio, input, query_source);
  const Value mixed = attend(builder, queries, {shard, shard.heads, block.head_dim, chosen});
  const Value narrowed = builder.linear(mixed, {builder.outputs(Role::output_down, grouped)});
  return project_out(builder, narrowed, Role::attention_output, grouped);
}

Value lower_block(SegmentBuilder& builder, const Recurrent& block, Value input) {
  const Range heads = own_heads(builder, block.heads);
  Recurrent shard = block;
  shard.heads = heads.size();
  shard.groups = divide_up(block.groups, builder.layout.tp);

  const auto own_outputs = [&](Role role) {
    return builder.outputs(role, own_heads(builder, builder.whole(role).outputs.size()));
  };
  const int width = shard.heads * block.head_dim;
  const Value projected = builder.linear(input, {own_outputs(Role::recurrent_input)});
  const Value mixed = builder.add({Mix{shard},
                                   Work::attention,
                                   {projected, kNothing},
                                   Rows::local,
                                   width,
                                   {own_outputs(Role::convolution)}});
  const Value gated = builder.pointwise(Pointwise::Kind::sigmoid_gate, mixed, projected, width);
  return project_out(builder, gated, Role::recurrent_output, scaled(heads, block.head_dim));
}

}  // namespace racktwin
