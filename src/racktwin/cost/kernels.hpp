#pragma once

#include <memory>
#include <string>

#include "racktwin/core/units.hpp"
#include "racktwin/cost/kernel_cost.hpp"
#include "racktwin/cost/kernel_shapes.hpp"
#include "racktwin/hardware/system.hpp"

namespace racktwin {

struct KernelCoefficients;

// Kernel times on one GPU under one engine's kernel libraries, from formulas whose coefficients are fitted
// to measurements. Calls do not allocate, and time never falls as a shape grows.
class Kernels {
 public:
  // `libraries` is trtllm, sglang or vllm.
  Kernels(const Gpu& gpu, const std::string& libraries);

  KernelCost gemm(const GemmShape& shape) const;
  KernelCost attention(Phase phase, const AttentionShape& shape) const;
  KernelCost latent_decode(const LatentShape& shape) const;
  KernelCost sparse_attention(Phase phase, const SparseShape& shape) const;
  KernelCost block_sparse_attention(Phase phase, const BlockSparseShape& shape) const;
  KernelCost encoder_attention(const EncoderShape& shape) const;
  KernelCost index(Phase phase, const IndexShape& shape) const;
  KernelCost scan(Phase phase, const ScanShape& shape) const;
  KernelCost mix_streams(const StreamsShape& shape) const;
  KernelCost experts(const ExpertShape& shape) const;
  // A norm, an activation or a copy that reads and writes `traffic` in all.
  KernelCost stream(Bytes traffic) const;

 private:
  const Gpu& gpu_for(WeightFormat weights) const;

  Gpu gpu_;
  std::shared_ptr<const KernelCoefficients> coefficients_;
};

}  // namespace racktwin
