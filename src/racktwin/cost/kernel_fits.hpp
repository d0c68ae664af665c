#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "racktwin/cost/kernel_formulas.hpp"
#include "racktwin/io/coefficient.hpp"

// The contents of a file in data/kernels: one set of coefficients for each kernel that was measured.
namespace racktwin {

// In the order in which they stand in for one another.
inline constexpr std::array<std::string_view, 3> kKernelLibraries = {"trtllm", "sglang", "vllm"};

struct KernelKey {
  std::string libraries;
  std::string kind;    // gemm, attention_decode, ...
  std::string format;  // of the weights or the cache

  friend auto operator<=>(const KernelKey&, const KernelKey&) = default;
};

using KernelFit =
    std::variant<GemmFit, RowAttentionFit, TiledAttentionFit, BlockSparseFit, ScanFit, ExpertFit>;
using KernelFits = std::map<KernelKey, KernelFit>;

Coefficients<GemmFit> coefficients_of(const GemmFit& fit);
Coefficients<RowAttentionFit> coefficients_of(const RowAttentionFit& fit);
Coefficients<TiledAttentionFit> coefficients_of(const TiledAttentionFit& fit);
Coefficients<BlockSparseFit> coefficients_of(const BlockSparseFit& fit);
Coefficients<ScanFit> coefficients_of(const ScanFit& fit);
Coefficients<ExpertFit> coefficients_of(const ExpertFit& fit);

// The formula that prices this kind of kernel, before any fit.
KernelFit unfitted(const std::string& kind);

// A key's format for these weights, as `gpu` multiplies them: fp8_block, or mxfp4_weight_only.
std::string weight_key(const Gpu& gpu, WeightFormat weights);

// The fit for `key`, or else the nearest measured one with its `assumption` set: the same format in other
// libraries, then the next format in the same way.
KernelFit nearest_fit(const KernelFits& fits, const KernelKey& key);

struct KernelFile {
  KernelFits fits;
  double int8_share = 1;  // the dense INT8 rate, over FP8's
};

// A name in data/kernels, or a TOML file.
KernelFile load_kernel_file(const std::string& name_or_path);
std::string to_toml(const KernelFile& file);

}  // namespace racktwin
