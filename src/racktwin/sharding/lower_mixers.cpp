// Blocks that mix tokens. Tensor ranks take whole heads.
#include "racktwin/sharding/split_attention.hpp"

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

  const SplitAttention split(builder, block.window == 0);
  const Range entry{queries.size(), queries.size() + keys.size() * (block.shared_kv ? 1 : 2)};
  std::vector<WeightSlice> norms;
  if (block.qk_norm) norms = {builder.whole(Role::query_norm), builder.whole(Role::key_norm)};
  const Value written =
      split.write_cache(shard, {projected, kNothing}, queries.size(), entry, std::move(norms));
  Value mixed = split.attend(written, {shard, shard.heads, block.head_dim});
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
  const SplitAttention split(builder, true);
  const Value queries =
      split.write_cache(shard, {raw_queries, latents}, query_rows.size(),
                        {block.query_rank, builder.width_of(latents)}, {builder.whole(Role::key_norm)});
  const Value chosen = split.choose_entries(block.indexer, 1, input, query_source);
  const WeightSlice kv_up = builder.outputs(Role::kv_up, scaled(heads, block.nope_dim + block.value_dim));
  const Value mixed = split.attend_latents(queries, shard, chosen, kv_up);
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
  const SplitAttention split(builder, false);
  const Value queries = split.write_cache(shard, {raw_queries, latents}, query_rows.size(),
                                          {block.query_rank, builder.width_of(latents)}, {});
  const Value chosen = split.choose_entries(block.indexer, block.ratio, input, query_source);
  const Value mixed = split.attend(queries, {shard, shard.heads, block.head_dim, chosen});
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
