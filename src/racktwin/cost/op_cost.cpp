#include "racktwin/cost/op_cost.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/cost/adapters.hpp"
#include "racktwin/cost/expert_load.hpp"
#include "racktwin/cost/traffic.hpp"

namespace racktwin {
namespace {

// On the bare numbers this is one instruction; std::max on quantities branches.
Seconds longer(Seconds a, Seconds b) {
  return Seconds(std::max(a.value(), b.value()));
}

// Of a Mix or a Select.
int cache_parts(const Op& op) {
  const auto* select = std::get_if<Select>(&op.action);
  return (select != nullptr ? select->share : std::get<Mix>(op.action).share).parts;
}

// Where context ranks each keep the whole cache, engines have all of them attend for every decoding sequence.
Sequences decoding(const Batch& batch, int cache_parts) {
  return {batch.decode_sequences, 1.0 * batch.decode_queries,
          batch.decode_context / (batch.decode_sequences * cache_parts)};
}

// Equal prompts with this rank's count of queries and of query-key pairs. It has one in `query_parts` of the
// queries, from all along each prompt, or one in `cache_parts` of the keys.
Sequences prefilling(const Batch& batch, int query_parts, int cache_parts) {
  const double seen = batch.prefill_pairs / (batch.prefill_tokens * cache_parts);
  const double queries = batch.prefill_tokens / (batch.prefill_sequences * query_parts);
  // Queries that see fewer keys than their own causal triangle has are as several shorter prompts.
  const double pieces = cache_parts == 1 ? 1 : std::max(1.0, queries / (2 * seen));
  const double sequences = batch.prefill_sequences * pieces;
  return {.sequences = sequences,
          .queries = queries / pieces,
          .cached = std::max(0.0, seen - queries / pieces / 2),
          .mean_cached = batch.prefill_cached / (sequences * cache_parts),
          .most_cached = batch.prefill_deepest / cache_parts};
}

// Without the causal mask a query sees twice as many keys, so unequal pieces still make their own products.
EncoderShape without_mask(const AttentionShape& shape) {
  const Sequences& batch = shape.batch;
  if (batch.queries <= 0) return {};
  const double patches = batch.queries + 2 * batch.cached;
  return {batch.sequences * batch.queries / patches,
          patches,
          shape.heads,
          shape.kv_heads,
          shape.key_dim,
          shape.value_dim,
          shape.window};
}

// Of a Mix that holds kv_up.
const LatentAttention* latent_mixer(const Op& op) {
  const auto* mix = std::get_if<Mix>(&op.action);
  return mix == nullptr || op.weights.empty() ? nullptr : std::get_if<LatentAttention>(&mix->shard);
}

// Of a Mix or a Select.
std::optional<AttentionKind> attention_kind(const Op& op) {
  const auto* mix = std::get_if<Mix>(&op.action);
  return mix == nullptr ? AttentionKind::sparse
                        : std::visit([](const auto& block) { return kind_of(block); }, mix->shard);
}

double long_context_ratio(const Platform& platform, const Op& op, Phase phase, const Batch& batch) {
  const bool decodes = phase == Phase::decode;
  const double keys =
      decodes ? batch.decode_context / batch.decode_sequences : batch.prefill_pairs / batch.prefill_tokens;
  if (keys <= kFittedContext) return 1;
  const std::optional<AttentionKind> kind = attention_kind(op);
  if (!kind) return 1;
  const LongContextRatio& ratio = platform.long_contexts[static_cast<std::size_t>(*kind)];
  // A sequence that decodes alone has no longer one to wait for.
  const double company = decodes ? std::max(0.0, 1 - 1 / batch.decode_sequences) : 1;
  return std::lerp(1, decodes ? ratio.decode : ratio.prefill, company * (1 - kFittedContext / keys));
}

bool moves_prefix(const Op& op) {
  return op.rows == Rows::own_prefix || op.rows == Rows::prefix;
}

// What the Program has as part of one op, and an engine runs as kernels of their own.
Seconds small_kernels_in(const Op& op, const EngineTiming& timing) {
  if (const auto* route = std::get_if<Route>(&op.action))
    return (route->block.routing.biased ? timing.biased_routing_us : 0) * kMicrosecond;
  const auto* write = std::get_if<WriteCache>(&op.action);
  const auto* attention = write == nullptr ? nullptr : std::get_if<Attention>(&write->shard);
  return (attention != nullptr && attention->qk_norm ? timing.qk_norm_us : 0) * kMicrosecond;
}

double expert_ratio(const Op& op, const Layout& layout, const EngineTiming& timing) {
  const Format format = op.weights.front().format.format;
  const bool is_widened = format == Format::mxfp4 || format == Format::int4;
  return timing.expert_ratio * (is_widened ? timing.widened_expert_ratio : 1) *
         (layout.expert_tp() > 1 ? timing.sliced_expert_ratio : 1);
}

// A query sees its own chunk as far as itself, which is half of one on average. A batch's contexts are a
// mean, so the window narrows to that gradually, over the second to the fourth chunk.
int mean_window(const Attention& block, const Sequences& batch) {
  if (!block.chunked || !block.causal) return block.window;
  const double chunks = std::clamp((batch.cached + batch.queries) / block.window, 1.0, 4.0);
  return static_cast<int>(std::ceil(block.window * (7 - chunks) / 6));
}

double ratio_for(const Op& op, const Layout& layout, const EngineTiming& timing) {
  if (std::holds_alternative<Exchange>(op.action)) return timing.exchange_ratio;
  if (op.work == Work::communication) return timing.collective_ratio;
  if (std::holds_alternative<RunExperts>(op.action)) return expert_ratio(op, layout, timing);
  const bool is_product = std::holds_alternative<Linear>(op.action) ||
                          std::holds_alternative<Mix>(op.action) || std::holds_alternative<Fold>(op.action);
  const bool is_in_blocks =
      std::holds_alternative<Linear>(op.action) && op.weights.front().format.format == Format::fp8_block;
  return (is_product ? timing.dense_ratio : 1) * (is_in_blocks ? timing.block_fp8_ratio : 1);
}

}  // namespace

// Adds up kernels and transfers as the engine runs them. Nothing here takes a time below its bounds.
class OpCost::Sum {
 public:
  // `ratio` is the time of this kind of work in a step, over its time alone.
  // Some timings are of whole modules, whose floor is that of many kernels.
  Sum(OpTime& total, const EngineTiming& timing, double ratio, double floor_ratio = 1)
      : timing_(timing),
        ratio_(ratio),
        floor_share_(timing.kernel_floor_share * floor_ratio),
        total_(total) {}

  void add(const KernelCost& kernel, double unfused = 1) {
    if (kernel.time == Seconds()) return;
    const Seconds fixed = kernel.floor * floor_share_ + timing_.launch_gap_us * kMicrosecond;
    const Seconds work = longer((kernel.time - kernel.floor - kernel.passes) * ratio_ +
                                    kernel.arithmetic_bound * timing_.sustained_slowdown,
                                longer(kernel.memory_bound, kernel.arithmetic_bound));
    total_.time += unfused * (fixed + work + kernel.passes * timing_.passes_share);
    total_.fixed += unfused * fixed;
    if (!kernel.assumption.empty()) total_.assumption = kernel.assumption;
    total_.memory_bound += unfused * kernel.memory_bound;
    total_.arithmetic_bound += unfused * kernel.arithmetic_bound;
  }

  void add_gap(Seconds gap) {
    total_.time += gap;
    total_.fixed += gap;
  }

  void add(const TransferCost& transfer, double latency_ratio) {
    const Seconds fixed = transfer.latency * latency_ratio;
    total_.time += longer((transfer.time - transfer.latency) * ratio_ + fixed, transfer.wire_bound);
    total_.fixed += fixed;
    total_.wire_bound += transfer.wire_bound;
    total_.assumption = transfer.assumption;
  }

  // It runs beside the routed experts.
  void overlap() {
    const Seconds bound = longer(longer(total_.memory_bound, total_.arithmetic_bound), total_.wire_bound);
    total_.time -= (total_.time - bound) * timing_.branch_overlap;
    total_.fixed *= 1 - timing_.branch_overlap;
  }

 private:
  const EngineTiming& timing_;
  double ratio_;
  double floor_share_;
  OpTime& total_;
};

OpCost::OpCost(const Platform& platform, const Program& program)
    : platform_(&platform),
      layout_(program.layout),
      placement_(program.layout, platform.system.gpus_per_domain()),
      activations_(program.activations),
      cache_(program.cache) {}

bool OpCost::depends_on_contexts(const Op& op) {
  return std::holds_alternative<Mix>(op.action) || std::holds_alternative<Select>(op.action) ||
         moves_prefix(op);
}

ExpertLoad OpCost::load_on(const ExpertSlots& slots, int top_k, const Batch& batch) const {
  return busiest_rank_load(
      {slots.experts, top_k, slots.ranks, slots.per_rank, platform_->engine.timing.expert_skew},
      count_rows(Rows::worker, batch, layout_));
}

TransferCost OpCost::transfer(const PlacedOp& placed, const Batch& batch) const {
  const Fabric& fabric = platform_->fabric;
  const Bytes row = row_bytes(placed.op, activations_);
  if (const auto* collective = std::get_if<Communicate>(&placed.op.action)) {
    return fabric.collective(collective->collective, count_rows(collective->whole_rows, batch, layout_) * row,
                             placement_.span(collective->group), Caller::engine);
  }
  const auto* exchange = std::get_if<Exchange>(&placed.op.action);
  if (exchange == nullptr)
    return fabric.send(count_rows(placed.op.rows, batch, layout_) * row, placed.crosses_domains);

  const double tokens = count_rows(Rows::share, batch, layout_);
  const ExpertExchange shape{.group = placement_.span(Group::stage),
                             .tokens = tokens,
                             .bytes_per_token = row,
                             .top_k = exchange->top_k,
                             .receive_ratio = load_on(exchange->slots, exchange->top_k, batch).assignments /
                                              (tokens * exchange->top_k),
                             .library = platform_->exchange_library};
  return exchange->direction == Exchange::Direction::dispatch ? fabric.dispatch(shape)
                                                              : fabric.combine(shape);
}

// Neighbouring weights of one format are one product.
void OpCost::add_linear(Sum& sum, const Op& op, double rows) const {
  for (auto slice = op.weights.begin(); slice != op.weights.end();) {
    GemmShape shape{.rows = rows, .inputs = slice->inputs.size(), .weights = slice->format};
    for (; slice != op.weights.end() && slice->format == shape.weights; ++slice)
      shape.outputs += slice->outputs.size();
    sum.add(platform_->kernels.gemm(shape));
  }
}

void OpCost::add_fold(Sum& sum, const Op& op, const Fold& fold, double rows) const {
  const LatentAttention& block = fold.shard;
  const bool is_inward = fold.side == Fold::Side::queries;
  sum.add(platform_->kernels.gemm({rows, is_inward ? block.kv_rank : block.value_dim,
                                   is_inward ? block.nope_dim : block.kv_rank, op.weights.front().format,
                                   block.heads}));
}

// Decode, and any sparse attention, folds kv_up into the queries and the outputs instead of expanding the
// cache.
void OpCost::add_absorption(Sum& sum, const Op& op, const Batch& batch) const {
  const LatentAttention* block = latent_mixer(op);
  if (block == nullptr || op.rows == Rows::prefilling) return;
  const double rows = block->indexer.top_k > 0 ? count_rows(op.rows, batch, layout_) : batch.decode_tokens();
  for (const Fold::Side side : {Fold::Side::queries, Fold::Side::results})
    add_fold(sum, op, {side, *block}, rows);
}

// Dense prefill expands every entry that it attends over, again in each chunk. Cached ones are first copied
// out of their pages, and each head's key is then joined to the rotated part that all heads share.
void OpCost::add_expansion(Sum& sum, const Op& op, const Batch& batch) const {
  const LatentAttention* block = latent_mixer(op);
  if (block == nullptr || block->indexer.top_k > 0) return;
  const int parts = cache_parts(op);
  add_linear(sum, op, (batch.prefill_tokens + batch.prefill_cached) / parts);
  const int copied =
      2 * (block->kv_rank + block->rope_dim) + block->heads * (2 * block->nope_dim + block->rope_dim);
  sum.add(platform_->kernels.stream(batch.prefill_cached / parts * copied * bytes_per_element(activations_)));
}

OpTime OpCost::for_tokens(const PlacedOp& placed, const Batch& batch) const {
  const bool is_idle = placed.op.rows == Rows::decoding && batch.decode_sequences <= 0;
  return is_idle || moves_prefix(placed.op) ? OpTime() : for_rows(placed, batch);
}

OpTime OpCost::for_rows(const PlacedOp& placed, const Batch& batch) const {
  const Op& op = placed.op;
  const double rows = count_rows(op.rows, batch, layout_);
  const EngineTiming& timing = platform_->engine.timing;
  OpTime total;
  Sum sum(total, timing, ratio_for(op, layout_, timing),
          std::holds_alternative<MixStreams>(op.action) ? timing.stream_floor_ratio : 1);
  if (op.work == Work::communication) {
    const bool is_exchange = std::holds_alternative<Exchange>(op.action);
    sum.add(transfer(placed, batch), is_exchange ? timing.exchange_ratio : timing.collective_latency_ratio);
  } else if (std::holds_alternative<Linear>(op.action)) {
    add_linear(sum, op, rows);
  } else if (const auto* run = std::get_if<RunExperts>(&op.action)) {
    sum.add(
        platform_->kernels.experts({load_on(run->slots, run->block.top_k, batch), op.width, run->block.width,
                                    run->block.gated, op.weights.front().format, op.rows == Rows::routed}));
  } else if (const auto* fold = std::get_if<Fold>(&op.action)) {
    add_fold(sum, op, *fold, rows);
  } else if (std::holds_alternative<Mix>(op.action)) {
    add_absorption(sum, op, batch);
  } else if (const auto* streams = std::get_if<MixStreams>(&op.action)) {
    const bool writes = streams->side == MixStreams::Side::write;
    sum.add(platform_->kernels.mix_streams(
        {rows, writes ? op.width / streams->streams : op.width, streams->streams, writes}));
  } else if (std::holds_alternative<Select>(op.action)) {
    if (rows > 0) sum.add_gap(timing.indexer_gap_us * kMicrosecond);
  } else if (rows > 0) {
    const Bytes traffic = rows * (placed.read_width + op.width) * bytes_per_element(activations_);
    sum.add(platform_->kernels.stream(traffic), timing.pointwise_share);
    sum.add_gap(small_kernels_in(op, timing));
  }
  if (placed.on_side_branch) sum.overlap();
  return total;
}

// One kernel takes each adapter's rows down to its rank, and one takes them up again.
OpTime OpCost::for_adapters(const PlacedOp& placed, const Batch& batch) const {
  const Op& op = placed.op;
  OpTime total;
  const double rows = count_rows(op.rows, batch, layout_);
  if (!takes_adapters(op) || rows <= 0) return total;
  const int adapters = static_cast<int>(std::ceil(batch.adapters));
  const int ranks = batch.adapter_rank * static_cast<int>(op.weights.size());
  const WeightFormat format{Format::bf16};
  Sum sum(total, platform_->engine.timing, platform_->engine.timing.dense_ratio);
  sum.add(
      platform_->kernels.gemm({rows / adapters, ranks, op.weights.front().inputs.size(), format, adapters}));
  sum.add(platform_->kernels.gemm({rows / adapters, op.width, batch.adapter_rank, format, adapters}));
  return total;
}

KernelCost mixing_kernel(const Kernels& kernels, const Op& op, Phase phase, Sequences sequences,
                         Format cache) {
  const auto per_rank = [&](int entries) { return divide_up(entries, cache_parts(op)); };
  if (const auto* select = std::get_if<Select>(&op.action)) {
    IndexShape shape{sequences, select->indexer, std::max(select->ratio, select->indexer.pool), cache};
    shape.indexer.candidates = per_rank(shape.indexer.candidates);
    return kernels.index(phase, shape);
  }
  const MixerShard& shard = std::get<Mix>(op.action).shard;
  if (const auto* full = std::get_if<Attention>(&shard)) {
    const AttentionShape shape{sequences,      full->heads,         full->kv_heads,
                               full->head_dim, full->value_width(), per_rank(mean_window(*full, sequences)),
                               cache};
    if (!full->causal) return kernels.encoder_attention(without_mask(shape));
    if (full->indexer.top_k == 0) return kernels.attention(phase, shape);
    return kernels.block_sparse_attention(phase, {shape, per_rank(full->indexer.top_k), full->indexer.block});
  }
  if (const auto* recurrent = std::get_if<Recurrent>(&shard))
    return kernels.scan(phase, {sequences, *recurrent});
  if (const auto* compressed = std::get_if<CompressedAttention>(&shard)) {
    const LatentShape entries{sequences, compressed->heads, compressed->head_dim, compressed->head_dim,
                              cache};
    return kernels.sparse_attention(phase, {entries, per_rank(compressed->window), compressed->ratio,
                                            per_rank(compressed->indexer.top_k)});
  }
  const auto& latent = std::get<LatentAttention>(shard);
  const LatentShape entries{sequences, latent.heads, latent.kv_rank + latent.rope_dim, latent.kv_rank, cache};
  if (latent.indexer.top_k > 0)
    return kernels.sparse_attention(phase, {entries, 0, 1, per_rank(latent.indexer.top_k)});
  if (phase == Phase::decode) return kernels.latent_decode(entries);
  if (op.weights.empty())
    return kernels.attention(phase,
                             {sequences, latent.heads, 1, entries.key_dim, entries.value_dim, 0, cache});
  return kernels.attention(phase, {sequences, latent.heads, latent.heads, latent.nope_dim + latent.rope_dim,
                                   latent.value_dim, 0, cache});
}

OpTime OpCost::for_contexts(const PlacedOp& placed, const Batch& batch) const {
  const Op& op = placed.op;
  if (moves_prefix(op)) return batch.prefill_cached > 0 ? for_rows(placed, batch) : OpTime();
  OpTime total;
  const EngineTiming& timing = platform_->engine.timing;
  Sum sum(total, timing, timing.attention_ratio);
  const auto mix = [&](Phase phase, Sequences sequences) {
    const double ratio =
        phase == Phase::decode ? timing.decode_attention_ratio : timing.prefill_attention_ratio;
    Sum(total, timing, timing.attention_ratio * ratio * long_context_ratio(*platform_, op, phase, batch),
        attention_kind(op) == AttentionKind::sparse ? timing.module_floor_ratio : 1)
        .add(mixing_kernel(platform_->kernels, op, phase, sequences, cache_));
  };
  if (batch.decode_sequences > 0 && op.rows != Rows::prefilling)
    mix(Phase::decode, decoding(batch, cache_parts(op)));
  if (batch.prefill_tokens <= 0 || op.rows == Rows::decoding) return total;
  add_expansion(sum, op, batch);
  mix(Phase::prefill, prefilling(batch, op.rows == Rows::lane ? 1 : layout_.cp, cache_parts(op)));
  return total;
}

}  // namespace racktwin
