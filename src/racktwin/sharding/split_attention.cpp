#include "racktwin/sharding/split_attention.hpp"

namespace racktwin {
namespace {

// A candidate entry travels as an FP32 score and a 32-bit position, which is four activations.
constexpr int kCandidateWidth = 4;

}  // namespace

SplitAttention::SplitAttention(SegmentBuilder& builder, bool keeps_every_token)
    : builder_(&builder), gathers_keys_(builder.layout.cp > 1 && builder.options.gathers_keys) {
  const Layout& layout = builder.layout;
  if (layout.dcp > 1 && keeps_every_token) {
    group_ = Group::cache;
    share_ = {layout.dcp, builder.rank.tp % layout.dcp};
  } else if (!gathers_keys_ && !builder.options.for_training) {
    share_ = {layout.cp, builder.rank.cp};
  }
}

Value SplitAttention::gather_keys(Value keys) const {
  return gathers_keys_ ? builder_->gather_rows(keys, Group::context, Rows::lane) : keys;
}

Value SplitAttention::gather_queries(Value queries) const {
  return gathers_keys_ ? queries : builder_->gather_rows(queries, Group::context, Rows::lane);
}

Value SplitAttention::write_cache(const MixerShard& shard, std::array<Value, 2> inputs, int query_width,
                                  Range entry, std::vector<WeightSlice> norms) const {
  if (gathers_keys_)
    inputs[1] = gather_keys(builder_->view(inputs[inputs[1] == kNothing ? 0 : 1], Rows::local, entry));
  const bool takes_squares =
      std::holds_alternative<Attention>(shard) && !gathers_keys_ && inputs[1] != kNothing;
  const WriteCache write{shard, share_, gathers_keys_ ? 0 : entry.begin, takes_squares};
  return builder_->add({write, Work::pointwise, inputs, Rows::local, query_width, std::move(norms)});
}

// The indexer is whole on every tensor rank. Ranks that divide the cache each choose among their own
// entries, and then agree on the best of all. The heads' weights come with the keys, so every context rank
// needs those.
Value SplitAttention::choose_entries(Select select, Value input, Value query_source) const {
  const Indexer& indexer = select.indexer;
  if (indexer.top_k == 0) return kNothing;
  SegmentBuilder& builder = *builder_;
  const int width = indexer.top_k * (share_.parts > 1 ? kCandidateWidth : 1);
  if (indexer.reused) {
    const bool queries_travel = group_ == Group::context && share_.parts > 1;
    return builder.recall(Carried::choices, queries_travel ? Rows::lane : Rows::local, width * share_.parts);
  }
  const Value keys = builder.gather_rows(builder.linear(input, {builder.whole(Role::index_key)}),
                                         Group::context, Rows::lane);
  const Value queries = gather_queries(builder.linear(query_source, {builder.whole(Role::index_query)}));
  select.share = share_;
  const Value chosen =
      builder.add({select,
                   Work::attention,
                   {queries, keys},
                   builder.rows_of(queries),
                   width,
                   builder.wholes({Role::index_norm, Role::index_bias, Role::index_query_norm})});
  return builder.keep(
      share_.parts > 1 ? builder.gather_columns(chosen, group_, width * share_.parts) : chosen,
      Carried::choices);
}

Value SplitAttention::attend(Value queries, Attending attending) const {
  SegmentBuilder& builder = *builder_;
  // A cache group has the same tokens and different heads; a context group the reverse. Either way, one rank
  // counts each head's sink.
  Range sunk{0, share_.part == 0 ? attending.heads : 0};
  if (group_ == Group::cache) {
    sunk = {share_.part * attending.heads, (share_.part + 1) * attending.heads};
    queries = builder.gather_columns(queries, group_, builder.width_of(queries) * share_.parts);
    attending.heads *= share_.parts;
    std::visit([&](auto& shard) { shard.heads = attending.heads; }, attending.shard);
  } else {
    queries = gather_queries(queries);
  }
  const Mix mix{attending.shard, share_, sunk};
  const Rows rows = builder.rows_of(queries);
  const int heads = attending.heads;
  const int width = heads * attending.value_dim;
  const Value mixed = builder.add({mix,
                                   Work::attention,
                                   {queries, attending.chosen},
                                   rows,
                                   width + (mix.is_partial() ? heads : 0),
                                   std::move(attending.weights)});
  if (!mix.is_partial()) return mixed;
  if (group_ == Group::context) {
    const Value parts = builder.alltoall(mixed, group_, Rows::local);
    return builder.add({Merge{heads, share_.parts}, Work::pointwise, {parts, kNothing}, Rows::local, width});
  }
  const Value log_sums =
      builder.gather_columns(builder.view(mixed, rows, {width, width + heads}), group_, heads * share_.parts);
  return builder.reduce_scatter_columns(
      builder.add({Weigh{heads, share_}, Work::pointwise, {mixed, log_sums}, rows, width}), group_);
}

Value SplitAttention::attend_folded(Value queries, const LatentAttention& shard, Value chosen,
                                    WeightSlice kv_up) const {
  const auto fold = [&](Fold::Side side, Value input, int head_width) {
    return builder_->add({Fold{side, shard},
                          Work::attention,
                          {input, kNothing},
                          builder_->rows_of(input),
                          shard.heads * head_width,
                          {kv_up}});
  };
  const Value folded = fold(Fold::Side::queries, queries, shard.kv_rank + shard.rope_dim);
  kv_up.borrowed = true;
  return fold(Fold::Side::results, attend(folded, {shard, shard.heads, shard.kv_rank, chosen}),
              shard.value_dim);
}

// A rank has kv_up only for its own heads, so a cache group's queries are folded before they travel. Dense
// prefill needs expanded keys, and gathers the cached latents instead.
Value SplitAttention::attend_latents(Value queries, const LatentAttention& shard, Value chosen,
                                     const WeightSlice& kv_up) const {
  SegmentBuilder& builder = *builder_;
  const bool is_sparse = shard.indexer.top_k > 0;
  if (group_ == Group::cache ? is_sparse : gathers_keys_ && builder.options.folds_prefill)
    return attend_folded(queries, shard, chosen, kv_up);
  if (group_ != Group::cache) return attend(queries, {shard, shard.heads, shard.value_dim, chosen, {kv_up}});

  const Range columns{0, builder.width_of(queries)};
  const int width = shard.heads * shard.value_dim;
  const Value own_prefix = builder.add(
      {ReadCache{}, Work::attention, {queries, kNothing}, Rows::own_prefix, shard.kv_rank + shard.rope_dim});
  const Value prefix = builder.gather_rows(own_prefix, group_, Rows::prefix);
  const Value prompts = builder.view(queries, Rows::prefilling, columns);
  WeightSlice borrowed = kv_up;
  borrowed.borrowed = true;
  const Value prefilled =
      builder.add({Mix{shard}, Work::attention, {prompts, prefix}, Rows::prefilling, width, {borrowed}});
  const Value decoded = attend_folded(builder.view(queries, Rows::decoding, columns), shard, kNothing, kv_up);
  return builder.add({View{}, Work::pointwise, {prefilled, decoded}, Rows::local, width});
}

}  // namespace racktwin
