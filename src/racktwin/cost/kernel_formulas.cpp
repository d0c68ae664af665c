#include "racktwin/cost/kernel_formulas.hpp"

#include <algorithm>

namespace racktwin {
namespace {

constexpr Bytes kActivation{2};  // BF16
constexpr Bytes kStateValue{4};  // FP32
constexpr Flops kMultiplyAdd{2};
// The key and value of a head of width 128.
constexpr double kReferenceDims = 256;
// The sizes at which an effect is half grown. The errors hardly move with them, so they are not fitted.
constexpr double kWideTileRows = 256;
constexpr double kExpertTileRows = 8;
constexpr double kSortTokens = 24;
// Merging this many rows of a split context takes as long as the split itself.
constexpr double kMergeRows = 64;

// Two limits that overlap imperfectly. A softness of 0 gives the larger; 1 gives their sum where they are
// equal. It never falls as either grows.
inline Seconds meet(Seconds a, Seconds b, double softness) {
  const double larger = std::max(a.value(), b.value());
  const double smaller = std::min(a.value(), b.value());
  return Seconds(smaller > 0 ? larger + smaller * (softness * (smaller / larger)) : larger);
}

// Rises from 0 to 1, and is half way at `knee`.
double ramp(double size, double knee) {
  return size / (size + knee);
}

KernelCost cost_of(const Roofline& fit, Seconds work, Seconds memory, Seconds arithmetic,
                   Seconds passes = {}) {
  const Seconds floor = fit.floor_us * kMicrosecond;
  return {floor + passes + work, floor, memory, arithmetic, passes, fit.assumption};
}

bool is_empty(const Sequences& batch) {
  return batch.sequences <= 0 || batch.queries <= 0;
}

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

// The queries read and the results written.
Bytes query_traffic(const Sequences& batch, int heads, double dims) {
  return kActivation * (batch.sequences * batch.queries * heads * dims);
}

struct ScanWork {
  Bytes per_sequence;
  Bytes per_token;
  Flops products;  // for each token
};

KernelCost scan_cost(const Gpu& gpu, const ScanFit& fit, const Sequences& batch, const ScanWork& work) {
  if (is_empty(batch)) return {};
  const Seconds memory =
      (work.per_sequence + work.per_token * batch.queries) * batch.sequences / gpu.hbm_bandwidth;
  const Seconds per_query = work.products * batch.sequences / gpu.bf16;
  const Seconds products = per_query * (std::max(batch.queries, fit.tile_tokens) / fit.peak_share);
  const Seconds parallel = meet(memory / fit.bandwidth_share, products, fit.softness);
  const Seconds serial = fit.depth_ns * batch.queries * kNanosecond;
  return cost_of(fit, meet(parallel, serial, fit.softness), memory, per_query * batch.queries);
}

}  // namespace

KernelCost gemm_cost(const Gpu& gpu, const GemmFit& fit, const GemmShape& shape) {
  if (shape.rows <= 0 || shape.outputs <= 0 || shape.inputs <= 0 || shape.copies <= 0) return {};
  const Arithmetic arithmetic = gpu.arithmetic_for(shape.weights);
  const double copies = shape.copies;
  const double weights = copies * shape.outputs * shape.inputs;
  const double inputs = copies * shape.rows * shape.inputs;
  const Bytes weight = bytes_per_element(shape.weights.format);
  const Bytes input = arithmetic == Arithmetic::bf16 ? kActivation : weight;
  const auto per_byte = 1 / gpu.hbm_bandwidth;

  const Seconds reads = (weight * weights + input * inputs) * per_byte;
  const Seconds writes = kActivation * (copies * shape.rows * shape.outputs) * per_byte;
  const Seconds per_row = kMultiplyAdd * weights / gpu.rate(arithmetic);
  const Seconds parallel = meet((reads + writes / fit.write_share) / fit.bandwidth_share,
                                per_row * (shape.rows / fit.peak_share), fit.softness);
  const double depth_ns = fit.depth_ns + fit.wide_tile_ns * ramp(shape.rows, kWideTileRows);
  const Seconds serial = depth_ns * shape.inputs * kNanosecond;
  return cost_of(fit, meet(parallel, serial, fit.softness), reads + writes, per_row * shape.rows,
                 kActivation * (fit.input_passes * inputs) * per_byte);
}

KernelCost expert_cost(const Gpu& gpu, const ExpertFit& fit, const ExpertShape& shape) {
  const ExpertLoad& load = shape.load;
  if (load.assignments <= 0) return {};
  const double weights = (shape.gated ? 3.0 : 2.0) * shape.hidden * shape.width;
  const auto per_byte = 1 / gpu.hbm_bandwidth;
  const Seconds memory = bytes_per_element(shape.weights.format) * (load.active * weights) * per_byte;
  const Seconds per_row = kMultiplyAdd * weights / gpu.rate(gpu.arithmetic_for(shape.weights));
  // Kernels pick narrow tiles when each expert has few rows.
  const double padding = fit.tile_rows * load.active * ramp(load.assignments, kExpertTileRows * load.active);
  const Seconds products = per_row * ((load.assignments + padding) / fit.peak_share);

  const double tokens = shape.dispatched ? std::min(load.tokens, load.assignments) : load.tokens;
  const double choices = shape.dispatched ? load.assignments : std::max(load.choices, load.assignments);
  const double moved = fit.assignment_passes * load.assignments * (1.0 * shape.hidden + shape.width) +
                       fit.token_passes * (2 * tokens + choices) * shape.hidden;
  const Seconds sort = fit.sort_us * ramp(tokens, kSortTokens) * kMicrosecond;
  return cost_of(fit, sort + meet(memory / fit.bandwidth_share, products, fit.softness), memory,
                 per_row * load.assignments, kActivation * moved * per_byte);
}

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
  const Sequences& batch = shape.batch;
  if (is_empty(batch) || shape.heads <= 0 || shape.kv_heads <= 0) return {};
  const double dims = 1.0 * shape.key_dim + shape.value_dim;
  // However few queries a prompt brings, its prefix is read and walked, by a whole tile of them.
  const auto visible = [&](double cached) {
    return shape.window > 0 ? std::min<double>(cached, shape.window - 1) : cached;
  };
  const double prefix = visible(batch.mean_cached);
  const double context = std::max(all_visible(batch, shape.window), prefix);
  const Bytes cache = bytes_per_element(shape.cache) * (batch.sequences * shape.kv_heads * context * dims);
  const Seconds memory = (cache + query_traffic(batch, shape.heads, dims)) / gpu.hbm_bandwidth;

  const double keys = mean_visible(batch, shape.window);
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

KernelCost index_cost(const Gpu& gpu, const RowAttentionFit& fit, const IndexShape& shape) {
  const Sequences& batch = shape.batch;
  if (is_empty(batch) || shape.indexer.heads <= 0 || shape.ratio <= 0) return {};
  const double dims = shape.indexer.head_dim;
  const double entries = batch.sequences * all_visible(batch, 0) / shape.ratio;
  const Bytes cache = bytes_per_element(shape.cache) * (entries * dims);
  // Engines score in FP8 whatever the cache holds.
  return row_attention_cost(gpu, fit,
                            {.blocks = batch.sequences * batch.queries,
                             .rows = 1.0 * shape.indexer.heads,
                             .keys = mean_visible(batch, 0) / shape.ratio,
                             .dims = dims,
                             .traffic = cache + query_traffic(batch, shape.indexer.heads, dims),
                             .rate = attention_rate(gpu, Format::fp8)});
}

KernelCost convolution_cost(const Gpu& gpu, const ScanFit& fit, const ScanShape& shape) {
  const double channels = shape.block.conv_channels();
  const double taps = shape.block.conv_kernel;
  return scan_cost(gpu, fit, shape.batch,
                   {.per_sequence = kActivation * (2 * channels * std::max(taps - 1, 0.0)),
                    .per_token = kActivation * (2 * channels),
                    .products = kMultiplyAdd * (channels * taps)});
}

// For each token the state is updated and read out. The delta rule also reads it to form the update.
KernelCost recurrence_cost(const Gpu& gpu, const ScanFit& fit, const ScanShape& shape) {
  const Recurrent& block = shape.block;
  const double outputs = 1.0 * block.heads * block.head_dim;
  const double state = outputs * block.state_dim;
  return scan_cost(
      gpu, fit, shape.batch,
      {.per_sequence = kStateValue * (2 * state),
       .per_token = kActivation * (block.conv_channels() + outputs),
       .products = kMultiplyAdd * (state * (block.rule == Recurrent::Rule::gated_delta ? 3 : 2))});
}

KernelCost stream_cost(const Gpu& gpu, const Roofline& fit, Bytes traffic) {
  if (traffic <= Bytes()) return {};
  const Seconds memory = traffic / gpu.hbm_bandwidth;
  return cost_of(fit, memory / fit.bandwidth_share, memory, {});
}

}  // namespace racktwin
