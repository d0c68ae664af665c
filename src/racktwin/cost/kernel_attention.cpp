// The formulas of kernel_formulas.hpp for attention, and for the indexes that choose its keys.
#include <algorithm>

#include "racktwin/cost/kernel_terms.hpp"

namespace racktwin {
namespace {

using namespace kernel_terms;

// The key and value of a head of width 128.
constexpr double kReferenceDims = 256;
// Merging this many rows of a split context takes as long as the split itself.
constexpr double kMergeRows = 64;

// Attention on a quantised cache multiplies in FP8 at best.
FlopsPerSecond attention_rate(const Gpu& gpu, Format cache) {
  return traits(cache).element_bits <= 8 ? std::max(gpu.fp8, gpu.bf16) : gpu.bf16;
}

// The tokens that a query sees, itself included, averaged over the queries. `limit` 0 is no limit.
double mean_visible(const Sequences& batch, double limit) {
  const double first = batch.cached + 0.5;
  if (limit <= 0) return first + batch.queries / 2;
  const double growing = std::clamp(limit - first, 0.0, batch.queries);
  return limit - (growing / batch.queries) * (limit - first - growing / 2);
}

// The tokens that any query sees.
double all_visible(const Sequences& batch, double window) {
  return batch.queries + (window > 0 ? std::min(batch.cached, window - 1) : batch.cached);
}

struct RowWork {
  double blocks;  // sets of query rows that share their keys
  double rows;    // in each
  double keys;    // that each row sees
  double dims;    // multiplied for each row and key
  Bytes traffic;
  FlopsPerSecond rate;
};

KernelCost row_attention_cost(const Gpu& gpu, const RowAttentionFit& fit, const RowWork& work) {
  const Seconds memory = work.traffic / gpu.hbm_bandwidth;
  const Seconds per_row = kMultiplyAdd * (work.blocks * work.keys * work.dims) / work.rate;
  const Seconds products = per_row * (std::max(work.rows, fit.tile_rows) / fit.peak_share);
  const double waves = work.blocks / gpu.multiprocessors;
  const Seconds blocks = fit.block_us * waves * (0.5 + work.dims / (2 * kReferenceDims)) * kMicrosecond;
  const Seconds split =
      fit.split_us * ramp(work.keys, fit.split_keys) * (1 + work.rows / kMergeRows) * kMicrosecond;
  return cost_of(fit, split + meet(memory / fit.bandwidth_share, products + blocks, fit.softness), memory,
                 per_row * work.rows);
}

// `unchosen` keys are visible to each row, but not wanted.
KernelCost run_attention_cost(const Gpu& gpu, const BlockSparseFit& fit, const RowWork& work,
                              double unchosen) {
  const Seconds memory = work.traffic / gpu.hbm_bandwidth;
  const Seconds per_pair = kMultiplyAdd * (work.blocks * work.dims) / work.rate;
  const double walked = work.keys + fit.masked_share * unchosen;
  const Seconds products = per_pair * (walked * std::max(work.rows, fit.tile_rows) / fit.peak_share);
  const Seconds blocks = fit.block_us * (work.blocks / gpu.multiprocessors) * kMicrosecond;
  const Seconds parallel = meet(memory / fit.bandwidth_share, products + blocks, fit.softness);
  return cost_of(fit, meet(parallel, fit.depth_ns * walked * kNanosecond, fit.softness), memory,
                 per_pair * (work.keys * work.rows));
}

// The queries read and the results written.
Bytes query_traffic(const Sequences& batch, int heads, double dims) {
  return kActivation * (batch.sequences * batch.queries * heads * dims);
}

// `keys` is the mean that a query sees.
KernelCost tiled_attention_cost(const Gpu& gpu, const TiledAttentionFit& fit, const AttentionShape& shape,
                                double keys) {
  const Sequences& batch = shape.batch;
  const double dims = 1.0 * shape.key_dim + shape.value_dim;
  // However few queries a prompt brings, its prefix is read and walked, by a whole tile of them.
  const auto visible = [&](double cached) {
    return shape.window > 0 ? std::min<double>(cached, shape.window - 1) : cached;
  };
  const double prefix = visible(batch.mean_cached);
  const double context = std::max(all_visible(batch, shape.window), prefix);
  const Bytes cache = bytes_per_element(shape.cache) * (batch.sequences * shape.kv_heads * context * dims);
  const Seconds memory = (cache + query_traffic(batch, shape.heads, dims)) / gpu.hbm_bandwidth;

  const Seconds per_product =
      kMultiplyAdd * (batch.sequences * shape.heads) / attention_rate(gpu, shape.cache);
  const double padded_dims = dims + fit.softmax_dims;
  const double padded_pairs =
      std::max(std::max(batch.queries, fit.tile_tokens) * (keys + fit.tile_tokens), fit.tile_tokens * prefix);
  const Seconds parallel = meet(memory / fit.bandwidth_share,
                                per_product * (padded_pairs * padded_dims / fit.peak_share), fit.softness);
  const double longest = std::max(shape.window > 0 ? std::min<double>(context, shape.window) : context,
                                  visible(batch.most_cached));
  const Seconds serial =
      fit.depth_ns * longest * (padded_dims / (kReferenceDims + fit.softmax_dims)) * kNanosecond;
  const Bytes new_rows =
      query_traffic(batch, shape.heads, shape.key_dim) + query_traffic(batch, shape.kv_heads, dims);
  return cost_of(fit, meet(parallel, serial, fit.softness), memory,
                 per_product * (batch.queries * keys * dims), fit.passes * new_rows / gpu.hbm_bandwidth);
}

bool is_idle(const IndexShape& shape) {
  return is_empty(shape.batch) || shape.indexer.heads <= 0 || shape.ratio <= 0;
}

RowWork index_work(const IndexShape& shape, Format keys, FlopsPerSecond rate) {
  const Sequences& batch = shape.batch;
  const double dims = shape.indexer.head_dim;
  const double most_tokens = 1.0 * shape.indexer.candidates * shape.ratio;
  const double tokens =
      most_tokens > 0 ? std::min(all_visible(batch, 0), most_tokens) : all_visible(batch, 0);
  const Bytes cache = bytes_per_element(keys) * (batch.sequences * tokens / shape.ratio * dims);
  return {.blocks = batch.sequences * batch.queries,
          .rows = 1.0 * shape.indexer.heads,
          .keys = mean_visible(batch, most_tokens) / shape.ratio,
          .dims = dims,
          .traffic = cache + query_traffic(batch, shape.indexer.heads, dims),
          .rate = rate};
}

}  // namespace

KernelCost decode_cost(const Gpu& gpu, const RowAttentionFit& fit, const AttentionShape& shape) {
  const Sequences& batch = shape.batch;
  if (is_empty(batch) || shape.heads <= 0 || shape.kv_heads <= 0) return {};
  const double blocks = batch.sequences * shape.kv_heads;
  const double dims = 1.0 * shape.key_dim + shape.value_dim;
  const Bytes cache = bytes_per_element(shape.cache) * (blocks * all_visible(batch, shape.window) * dims);
  return row_attention_cost(gpu, fit,
                            {.blocks = blocks,
                             .rows = batch.queries * shape.heads / shape.kv_heads,
                             .keys = mean_visible(batch, shape.window),
                             .dims = dims,
                             .traffic = cache + query_traffic(batch, shape.heads, dims),
                             .rate = attention_rate(gpu, shape.cache)});
}

KernelCost prefill_cost(const Gpu& gpu, const TiledAttentionFit& fit, const AttentionShape& shape) {
  if (is_empty(shape.batch) || shape.heads <= 0 || shape.kv_heads <= 0) return {};
  return tiled_attention_cost(gpu, fit, shape, mean_visible(shape.batch, shape.window));
}

KernelCost latent_cost(const Gpu& gpu, const RowAttentionFit& fit, const LatentShape& shape) {
  const Sequences& batch = shape.batch;
  if (is_empty(batch) || shape.heads <= 0) return {};
  const double dims = 1.0 * shape.key_dim + shape.value_dim;
  const Bytes cache =
      bytes_per_element(shape.cache) * (batch.sequences * all_visible(batch, 0) * shape.key_dim);
  return row_attention_cost(gpu, fit,
                            {.blocks = batch.sequences,
                             .rows = batch.queries * shape.heads,
                             .keys = mean_visible(batch, 0),
                             .dims = dims,
                             .traffic = cache + query_traffic(batch, shape.heads, dims),
                             .rate = attention_rate(gpu, shape.cache)});
}

// Each query has keys of its own, but neighbours choose much the same ones, so HBM supplies them once.
KernelCost sparse_cost(const Gpu& gpu, const RowAttentionFit& fit, const SparseShape& shape) {
  const LatentShape& latent = shape.latent;
  const Sequences& batch = latent.batch;
  if (is_empty(batch) || latent.heads <= 0) return {};
  double keys = shape.window > 0 ? mean_visible(batch, shape.window) : 0;
  if (shape.ratio > 0) keys += mean_visible(batch, 1.0 * shape.top_k * shape.ratio) / shape.ratio;
  const double dims = 1.0 * latent.key_dim + latent.value_dim;
  const Bytes cache = bytes_per_element(latent.cache) * (batch.sequences * keys * latent.key_dim);
  return row_attention_cost(gpu, fit,
                            {.blocks = batch.sequences * batch.queries,
                             .rows = 1.0 * latent.heads,
                             .keys = keys,
                             .dims = dims,
                             .traffic = cache + query_traffic(batch, latent.heads, dims),
                             .rate = attention_rate(gpu, latent.cache)});
}

// Engines score in FP8 whatever the cache holds.
KernelCost index_cost(const Gpu& gpu, const RowAttentionFit& fit, const IndexShape& shape) {
  if (is_idle(shape)) return {};
  return row_attention_cost(gpu, fit, index_work(shape, shape.cache, attention_rate(gpu, Format::fp8)));
}

KernelCost block_sparse_cost(const Gpu& gpu, const BlockSparseFit& fit, const BlockSparseShape& sparse) {
  const AttentionShape& shape = sparse.attention;
  const Sequences& batch = shape.batch;
  if (is_empty(batch) || shape.heads <= 0 || shape.kv_heads <= 0) return {};
  const double keys =
      mean_visible(batch, shape.window > 0 ? std::min(shape.window, sparse.top_k) : sparse.top_k);
  const double dims = 1.0 * shape.key_dim + shape.value_dim;
  const Bytes cache = bytes_per_element(shape.cache) * (batch.sequences * shape.kv_heads * keys * dims);
  return run_attention_cost(gpu, fit,
                            {.blocks = batch.sequences * batch.queries * shape.kv_heads,
                             .rows = 1.0 * shape.heads / shape.kv_heads,
                             .keys = keys,
                             .dims = dims,
                             .traffic = cache + query_traffic(batch, shape.heads, dims),
                             .rate = attention_rate(gpu, shape.cache)},
                            mean_visible(batch, shape.window) - keys);
}

// Its keys stay in 16 bits whatever the cache holds.
KernelCost block_index_cost(const Gpu& gpu, const BlockSparseFit& fit, const IndexShape& shape) {
  if (is_idle(shape)) return {};
  return run_attention_cost(gpu, fit, index_work(shape, Format::bf16, gpu.bf16), 0);
}

KernelCost encoder_cost(const Gpu& gpu, const TiledAttentionFit& fit, const EncoderShape& shape) {
  if (shape.pieces <= 0 || shape.patches <= 0 || shape.heads <= 0 || shape.kv_heads <= 0) return {};
  const double keys = shape.window > 0 ? std::min<double>(shape.patches, shape.window) : shape.patches;
  const Sequences chunks{shape.pieces * (shape.patches / keys), keys};
  return tiled_attention_cost(gpu, fit, {chunks, shape.heads, shape.kv_heads, shape.key_dim, shape.value_dim},
                              keys);
}

}  // namespace racktwin
