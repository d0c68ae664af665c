// Blocks that mix tokens. Tensor ranks take whole heads.
#include <span>
#include <utility>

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

// Each rank keeps the index heads that choose for its own KV heads, and `indexer` is cut down to them.
Value choose_runs(SegmentBuilder& builder, Indexer& indexer, Value input) {
  if (!indexer.runs()) return kNothing;
  const Range heads = indexer.block > 1 ? own_kv_heads(builder, indexer.heads) : Range{0, indexer.heads};
  indexer.heads = heads.size();
  const Value keys = builder.linear(input, {builder.whole(Role::index_key)});
  const Value queries =
      builder.linear(input, {builder.outputs(Role::index_query, scaled(heads, indexer.head_dim))});
  const int choices =
      indexer.block > 1 ? indexer.heads * divide_up(indexer.top_k, indexer.block) : indexer.top_k;
  return builder.add({Select{indexer},
                      Work::attention,
                      {queries, keys},
                      builder.rows_of(queries),
                      choices,
                      builder.wholes({Role::index_norm, Role::index_query_norm})});
}

// This rank's heads or groups of each part.
std::vector<WeightSlice> own_parts(const SegmentBuilder& builder, Role role,
                                   std::span<const TensorPart> parts) {
  if (builder.layout.tp == 1) return {builder.whole(role)};
  std::vector<WeightSlice> slices;
  int first = 0;
  for (const TensorPart& part : parts) {
    const Range own = scaled(own_kv_heads(builder, part.count), part.width);
    if (own.size() > 0) slices.push_back(builder.outputs(role, {first + own.begin, first + own.end}));
    first += part.rows();
  }
  return slices;
}

WeightSlice own_outputs(const SegmentBuilder& builder, Role role) {
  return builder.outputs(role, own_heads(builder, builder.whole(role).outputs.size()));
}

// Mamba and gated convolutions are right in their sizes alone, and the emulator refuses them.
Value scan_channels(SegmentBuilder& builder, const Recurrent& shard, Range channels, Value input) {
  const Value projected = builder.linear(input, {own_outputs(builder, Role::recurrent_input)});
  Value decays = kNothing;
  if (shard.rule == Recurrent::Rule::mamba) {
    const Value low_rank = project_out(builder, builder.view(projected, Rows::local, {0, shard.width()}),
                                       Role::decay_down, channels);
    decays = builder.linear(
        builder.view(low_rank, builder.rows_of(low_rank), {0, shard.gate_rank + shard.state_dim}),
        {own_outputs(builder, Role::decay_up)});
  }
  const Value mixed = builder.add({Mix{shard},
                                   Work::attention,
                                   {projected, decays},
                                   Rows::local,
                                   shard.width(),
                                   {own_outputs(builder, Role::convolution)}});
  return builder.pointwise(Pointwise::Kind::sigmoid_gate, mixed, projected, shard.width());
}

// The delta rules normalise each head and then gate it. Mamba-2 gates first and normalises each group, which
// may lie on several ranks.
Value gate_heads(SegmentBuilder& builder, const Recurrent& block, Value mixed, Value gates) {
  const int width = builder.width_of(mixed);
  const auto gate = [&](Pointwise::Kind kind, int run, std::vector<WeightSlice> gains) {
    return builder.add(
        {Pointwise{kind, run}, Work::pointwise, {mixed, gates}, Rows::local, width, std::move(gains)});
  };
  if (block.rule != Recurrent::Rule::mamba2) {
    const bool is_kimi = block.rule == Recurrent::Rule::kimi_delta;
    return gate(is_kimi ? Pointwise::Kind::normed_sigmoid_gate : Pointwise::Kind::normed_silu_gate,
                block.head_dim, {builder.whole(Role::recurrent_norm)});
  }
  const WeightSlice gains = own_outputs(builder, Role::recurrent_norm);
  const int sharers = builder.layout.tp / block.groups;
  if (sharers <= 1) return gate(Pointwise::Kind::silu_gate_normed, block.width() / block.groups, {gains});
  const SplitNorm::Span own{{0, width}, own_kv_heads(builder, block.groups).begin};
  return builder.split_norm(gate(Pointwise::Kind::silu_gate_normed, 0, {}),
                            {.spans = {own}, .parts = sharers}, block.groups, {gains});
}

Value scan_heads(SegmentBuilder& builder, const Recurrent& block, const Recurrent& shard, Value input) {
  const std::vector<TensorPart> parts = input_parts(block);
  const Value projected = builder.linear(input, own_parts(builder, Role::recurrent_input, parts));
  Value decays = kNothing;
  Value gates = projected;
  if (block.rule == Recurrent::Rule::kimi_delta) {
    // The decays, and then any output gates of low rank.
    const std::vector<TensorPart> raised(block.full_rank_gate ? 1 : 2, {"", block.heads, block.head_dim});
    decays =
        builder.grouped_linear(builder.linear(input, {builder.whole(Role::decay_down)}),
                               own_parts(builder, Role::decay_up, raised), static_cast<int>(raised.size()));
    if (!block.full_rank_gate) gates = decays;
  }
  std::vector<WeightSlice> weights = own_parts(builder, Role::convolution, std::span(parts).first(3));
  for (const Role role : {Role::decay_rate, Role::decay_bias, Role::skip}) {
    if (builder.has(role)) weights.push_back(own_outputs(builder, role));
  }
  const Value mixed = builder.add(
      {Mix{shard}, Work::attention, {projected, decays}, Rows::local, shard.width(), std::move(weights)});
  return gate_heads(builder, block, mixed, gates);
}

}  // namespace

Value lower_block(SegmentBuilder& builder, const Attention& block, Value input) {
  const Range heads = own_heads(builder, block.heads);
  const Range kv_heads = own_kv_heads(builder, block.kv_heads);
  const Range queries = scaled(heads, block.head_dim);
  const Range keys = scaled(kv_heads, block.head_dim);
  const Range results = scaled(heads, block.value_width());
  Attention shard = block;
  shard.heads = heads.size();
  shard.kv_heads = kv_heads.size();

  std::vector weights = {builder.outputs(Role::query, queries)};
  if (builder.has(Role::key)) weights.push_back(builder.outputs(Role::key, keys));
  if (builder.has(Role::value))
    weights.push_back(builder.outputs(Role::value, scaled(kv_heads, block.value_width())));
  Range entry{queries.size(), 0};
  for (const WeightSlice& slice : weights) entry.end += slice.outputs.size();
  if (block.output_gate)
    weights.push_back(builder.outputs(Role::attention_gate, block.gates_whole_heads ? heads : results));
  Value projected = builder.linear(input, std::move(weights));
  // Without an image, there is nothing to attend over.
  if (block.keys == Attention::Keys::image)
    return project_out(builder, builder.view(projected, Rows::local, {0, results.size()}),
                       Role::attention_output, results);

  const SplitAttention split(builder, block.window == 0);
  std::vector<WeightSlice> norms;
  Value squares = kNothing;
  if (block.qk_norm && block.norm_spans_heads) {
    norms = {builder.outputs(Role::query_norm, queries), builder.outputs(Role::key_norm, keys)};
    // Copies of a KV head leave the mean over ranks as it is.
    const SplitNorm norm{.spans = {{{{0, entry.begin}, 0}, {{entry.begin, entry.begin + keys.size()}, 1}}},
                         .parts = builder.layout.tp};
    if (norm.parts > 1 && split.gathers_keys()) {
      projected = builder.split_norm(projected, norm, 2, std::exchange(norms, {}));
    } else if (norm.parts > 1) {
      squares = builder.mean_squares(projected, norm, 2);
    }
  } else if (block.qk_norm) {
    norms = {builder.whole(Role::query_norm), builder.whole(Role::key_norm)};
  }
  const Value written =
      split.write_cache(shard, {projected, squares}, queries.size(), entry, std::move(norms));
  const Value chosen = choose_runs(builder, shard.indexer, input);
  std::vector<WeightSlice> sinks;
  if (block.sinks) sinks = {builder.outputs(Role::sinks, heads)};
  Value mixed = split.attend(written, {shard, shard.heads, block.value_width(), chosen, std::move(sinks)});
  if (block.output_gate)
    mixed = builder.pointwise(Pointwise::Kind::sigmoid_gate, mixed, projected, results.size());
  return project_out(builder, mixed, Role::attention_output, results);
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
  const Value chosen = split.choose_entries({block.indexer, block.indexer.pool}, input, query_source);
  const WeightSlice kv_up = builder.outputs(Role::kv_up, scaled(heads, block.nope_dim + block.value_dim));
  Value mixed = split.attend_latents(queries, shard, chosen, kv_up);
  const Range results = scaled(heads, block.value_dim);
  if (block.output_gate) {
    const Value gates = builder.linear(input, {builder.outputs(Role::attention_gate, results)});
    mixed = builder.pointwise(Pointwise::Kind::sigmoid_gate, mixed, gates, results.size());
  }
  return project_out(builder, mixed, Role::attention_output, results);
}

Value lower_block(SegmentBuilder& builder, const CompressedAttention& block, Value input) {
  const Range heads = own_heads(builder, block.heads);
  const Range groups = own_heads(builder, block.output_groups);
  const Range query_rows = scaled(heads, block.head_dim);
  const Range grouped = scaled(groups, block.output_rank);
  CompressedAttention shard = block;
  shard.heads = heads.size();

  std::vector down = {builder.whole(Role::query_down), builder.whole(Role::kv_down)};
  if (builder.has(Role::compressor)) down.push_back(builder.whole(Role::compressor));
  const Value latents = builder.linear(input, std::move(down));
  const Value query_source = builder.norm(latents, Role::query_norm, {0, block.query_rank});
  const Value raw_queries = builder.linear(query_source, {builder.outputs(Role::query_up, query_rows)});
  const SplitAttention split(builder, false);
  const Value queries = split.write_cache(
      shard, {raw_queries, latents}, query_rows.size(), {block.query_rank, builder.width_of(latents)},
      builder.wholes({Role::key_norm, Role::compressor_norm, Role::compressor_bias}));
  const Value chosen =
      split.choose_entries({block.indexer, block.ratio, {}, block.overlap()}, input, query_source);
  const Value mixed = split.attend(
      queries, {shard, shard.heads, block.head_dim, chosen, {builder.outputs(Role::sinks, heads)}});
  const Value narrowed =
      builder.grouped_linear(mixed, {builder.outputs(Role::output_down, grouped)}, groups.size());
  return project_out(builder, narrowed, Role::attention_output, grouped);
}

Value lower_block(SegmentBuilder& builder, const Recurrent& block, Value input) {
  const Range heads = own_heads(builder, block.heads);
  const Range channels = scaled(heads, block.head_dim);
  Recurrent shard = block;
  shard.heads = heads.size();
  shard.groups = divide_up(block.groups, builder.layout.tp);
  const bool has_heads = block.rule != Recurrent::Rule::mamba && block.rule != Recurrent::Rule::convolution;
  const Value gated =
      has_heads ? scan_heads(builder, block, shard, input) : scan_channels(builder, shard, channels, input);
  return project_out(builder, gated, Role::recurrent_output, channels);
}

}  // namespace racktwin
