#include "racktwin/cost/kernel_formulas.hpp"

#include <algorithm>

#include "racktwin/cost/kernel_terms.hpp"

namespace racktwin {
namespace {

using namespace kernel_terms;

constexpr Bytes kStateValue{4};  // FP32
// The sizes at which an effect is half grown. The errors hardly move with them, so they are not fitted.
constexpr double kWideTileRows = 256;
constexpr double kExpertTileRows = 8;
constexpr double kSortTokens = 24;

struct ProductWork {
  double rows;
  double depth;  // the values that one tile walks along
  Bytes reads;
  Bytes writes;
  Seconds per_row;  // at the dense peak
  Bytes passes;
};

KernelCost product_cost(const Gpu& gpu, const GemmFit& fit, const ProductWork& work) {
  const auto per_byte = 1 / gpu.hbm_bandwidth;
  const Seconds reads = work.reads * per_byte;
  const Seconds writes = work.writes * per_byte;
  const Seconds parallel = meet((reads + writes / fit.write_share) / fit.bandwidth_share,
                                work.per_row * (work.rows / fit.peak_share), fit.softness);
  const double depth_ns = fit.depth_ns + fit.wide_tile_ns * ramp(work.rows, kWideTileRows);
  const Seconds serial = depth_ns * work.depth * kNanosecond;
  return cost_of(fit, meet(parallel, serial, fit.softness), reads + writes, work.per_row * work.rows,
                 work.passes * per_byte);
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
  const Bytes weight = bytes_per_element(shape.weights);
  const Bytes input = arithmetic == Arithmetic::bf16 ? kActivation : weight;
  return product_cost(gpu, fit,
                      {.rows = shape.rows,
                       .depth = 1.0 * shape.inputs,
                       .reads = weight * weights + input * inputs,
                       .writes = kActivation * (copies * shape.rows * shape.outputs),
                       .per_row = kMultiplyAdd * weights / gpu.rate(arithmetic),
                       .passes = kActivation * (fit.input_passes * inputs)});
}

// Reading projects all the streams to n * (n + 2) weights, in FP32, and sums the streams by n of them.
// Writing uses the rest.
KernelCost streams_cost(const Gpu& gpu, const GemmFit& fit, const StreamsShape& shape) {
  if (shape.tokens <= 0 || shape.hidden <= 0) return {};
  const double streams = shape.streams;
  const double all = streams * shape.hidden;
  const double weights = shape.writes ? 0 : streams * (streams + 2) * all;
  return product_cost(
      gpu, fit,
      {.rows = shape.tokens,
       .depth = all,
       .reads =
           kStateValue * weights + kActivation * (shape.tokens * (all + (shape.writes ? shape.hidden : 0))),
       .writes = kActivation * (shape.tokens * (shape.writes ? all : shape.hidden)),
       .per_row = kMultiplyAdd * (shape.writes ? (streams + 1) * all : weights + all) / gpu.bf16});
}

KernelCost expert_cost(const Gpu& gpu, const ExpertFit& fit, const ExpertShape& shape) {
  const ExpertLoad& load = shape.load;
  if (load.assignments <= 0) return {};
  const double weights = (shape.gated ? 3.0 : 2.0) * shape.hidden * shape.width;
  const auto per_byte = 1 / gpu.hbm_bandwidth;
  const Seconds memory = bytes_per_element(shape.weights) * (load.active * weights) * per_byte;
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

KernelCost convolution_cost(const Gpu& gpu, const ScanFit& fit, const ScanShape& shape) {
  const double channels = shape.block.conv_channels();
  const double taps = shape.block.conv_kernel;
  return scan_cost(gpu, fit, shape.batch,
                   {.per_sequence = kActivation * (2 * channels * std::max(taps - 1, 0.0)),
                    .per_token = kActivation * (2 * channels),
                    .products = kMultiplyAdd * (channels * taps)});
}

// For each token the state is updated and read out. A delta rule also reads it to form the update.
KernelCost recurrence_cost(const Gpu& gpu, const ScanFit& fit, Phase phase, const ScanShape& shape) {
  const Recurrent& block = shape.block;
  if (block.rule == Recurrent::Rule::convolution) return {};
  const bool is_kimi = block.rule == Recurrent::Rule::kimi_delta;
  const bool is_delta = is_kimi || block.rule == Recurrent::Rule::gated_delta;
  const double outputs = 1.0 * block.heads * block.head_dim;
  const double decays = is_kimi ? 1.0 * block.heads * block.state_dim : 0;
  const double state = outputs * block.state_dim;
  // Kimi's kernels keep the state after each draft, since any may be the last one accepted.
  const double written = is_kimi && phase == Phase::decode ? std::max(shape.batch.queries, 1.0) : 1;
  return scan_cost(gpu, fit, shape.batch,
                   {.per_sequence = kStateValue * ((1 + written) * state),
                    .per_token = kActivation * (block.conv_channels() + outputs + decays),
                    .products = kMultiplyAdd * (state * (is_delta ? 3 : 2))});
}

KernelCost stream_cost(const Gpu& gpu, const Roofline& fit, Bytes traffic) {
  if (traffic <= Bytes()) return {};
  const Seconds memory = traffic / gpu.hbm_bandwidth;
  return cost_of(fit, memory / fit.bandwidth_share, memory, {});
}

}  // namespace racktwin
