#pragma once

#include <string>

#include "racktwin/cost/kernel_cost.hpp"
#include "racktwin/cost/kernel_shapes.hpp"
#include "racktwin/hardware/system.hpp"

// The formulas of docs/kernels.md, each with its coefficients. Kernels picks the coefficients for a call, and
// the fitter varies them. The defaults are only where a fit starts.
namespace racktwin {

// What every formula has.
struct Roofline {
  double floor_us = 5;
  double bandwidth_share = 0.8;
  double peak_share = 0.6;
  double softness = 0.4;
  std::string assumption;
};

struct GemmFit : Roofline {
  double write_share = 0.7;
  double depth_ns = 0.5;
  double wide_tile_ns = 0.5;
  double input_passes = 1;
};

// Attention in which a thread block takes a few rows of queries through the keys.
struct RowAttentionFit : Roofline {
  double tile_rows = 32;
  double block_us = 0.5;
  double split_us = 3;
  double split_keys = 2000;
};

// Attention in which a thread block takes a tile of one head's queries through the keys.
struct TiledAttentionFit : Roofline {
  double tile_tokens = 100;
  double softmax_dims = 100;
  double depth_ns = 5;
  double passes = 1;
};

// Attention over runs of the cache, and the index that chooses them.
struct BlockSparseFit : Roofline {
  double tile_rows = 16;
  double block_us = 0.5;
  double depth_ns = 1;
  double masked_share = 0;
};

struct ScanFit : Roofline {
  double tile_tokens = 0;
  double depth_ns = 0;
};

struct ExpertFit : Roofline {
  double tile_rows = 40;
  double assignment_passes = 4;
  double token_passes = 0.5;
  double sort_us = 8;
};

KernelCost gemm_cost(const Gpu& gpu, const GemmFit& fit, const GemmShape& shape);
KernelCost expert_cost(const Gpu& gpu, const ExpertFit& fit, const ExpertShape& shape);
KernelCost decode_cost(const Gpu& gpu, const RowAttentionFit& fit, const AttentionShape& shape);
KernelCost prefill_cost(const Gpu& gpu, const TiledAttentionFit& fit, const AttentionShape& shape);
KernelCost latent_cost(const Gpu& gpu, const RowAttentionFit& fit, const LatentShape& shape);
KernelCost sparse_cost(const Gpu& gpu, const RowAttentionFit& fit, const SparseShape& shape);
KernelCost index_cost(const Gpu& gpu, const RowAttentionFit& fit, const IndexShape& shape);
KernelCost block_sparse_cost(const Gpu& gpu, const BlockSparseFit& fit, const BlockSparseShape& shape);
KernelCost block_index_cost(const Gpu& gpu, const BlockSparseFit& fit, const IndexShape& shape);
KernelCost encoder_cost(const Gpu& gpu, const TiledAttentionFit& fit, const EncoderShape& shape);
KernelCost streams_cost(const Gpu& gpu, const GemmFit& fit, const StreamsShape& shape);
KernelCost convolution_cost(const Gpu& gpu, const ScanFit& fit, const ScanShape& shape);
KernelCost recurrence_cost(const Gpu& gpu, const ScanFit& fit, Phase phase, const ScanShape& shape);
KernelCost stream_cost(const Gpu& gpu, const Roofline& fit, Bytes traffic);

}  // namespace racktwin
