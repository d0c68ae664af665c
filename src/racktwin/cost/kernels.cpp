#include "racktwin/cost/kernels.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "racktwin/core/text.hpp"
#include "racktwin/cost/kernel_fits.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kFormats = static_cast<std::size_t>(Format::int8) + 1;

template <typename Fit>
struct ByCache {
  std::array<Fit, kFormats> fits;

  const Fit& operator[](Format cache) const { return fits[static_cast<std::size_t>(cache)]; }
};

template <typename Fit>
struct ByWeights {
  std::array<Fit, 2 * kFormats> fits;

  static WeightFormat weights_at(std::size_t at) { return {static_cast<Format>(at / 2), at % 2 == 1}; }
  const Fit& operator[](WeightFormat weights) const {
    return fits[2 * static_cast<std::size_t>(weights.format) + (weights.weight_only ? 1 : 0)];
  }
};

struct PhaseFits {
  ByCache<RowAttentionFit> sparse, index, compressed, compressed_index;
  ScanFit convolution, recurrence;
};

struct ExpertFits {
  ExpertFit usual;
  // What the engine turns to where it is faster.
  std::optional<ExpertFit> second;
  bool second_needs_dispatch = false;
};

// Finds one engine's coefficients in one GPU's file.
struct Chooser {
  const Gpu& gpu;
  KernelFits fits;
  std::string libraries;

  template <typename Fit>
  Fit nearest(const std::string& kind, const std::string& format) const {
    return std::get<Fit>(nearest_fit(fits, {libraries, kind, format}));
  }

  template <typename Fit>
  ByCache<Fit> by_cache(const std::string& kind) const {
    ByCache<Fit> table;
    for (std::size_t at = 0; at < kFormats; ++at) {
      const auto cache = static_cast<Format>(at);
      table.fits[at] = nearest<Fit>(kind, std::string(name_of(cache == Format::fp16 ? Format::bf16 : cache)));
    }
    return table;
  }

  PhaseFits phase(const std::string& name) const {
    return {by_cache<RowAttentionFit>("sparse_" + name),
            by_cache<RowAttentionFit>("index_" + name),
            by_cache<RowAttentionFit>("compressed_" + name),
            by_cache<RowAttentionFit>("compressed_index_" + name),
            nearest<ScanFit>("convolution_" + name, "bf16"),
            nearest<ScanFit>("recurrence_" + name, "bf16")};
  }

  // On Blackwell TensorRT-LLM has grouped GEMMs for large batches and fused kernels for small ones. The
  // other engines were measured with fused kernels, and turn to grouped GEMMs behind an all-to-all.
  ExpertFits experts(const std::string& format) const {
    ExpertFits chosen{.usual = nearest<ExpertFit>("experts", format)};
    if (gpu.software != Software::cuda) return chosen;
    const auto borrow = [&](const std::string& lender, std::string_view use) {
      chosen.second = std::get<ExpertFit>(nearest_fit(fits, {lender, "experts", format}));
      chosen.second->assumption =
          fmt::format("{}'s experts in {} {} are unmeasured; {}'s stand in", libraries, format, use, lender);
    };
    if (libraries != "trtllm") {
      borrow("trtllm", "behind an all-to-all");
      chosen.second_needs_dispatch = true;
    } else if (const auto own = fits.find({libraries, "low_latency_experts", format}); own != fits.end()) {
      chosen.second = std::get<ExpertFit>(own->second);
    } else if (gpu.generation >= Generation::blackwell && (format == "nvfp4" || format == "fp8_block")) {
      borrow("sglang", "for small batches");
    }
    return chosen;
  }
};

}  // namespace

struct KernelCoefficients {
  explicit KernelCoefficients(const Chooser& choose)
      : attention_decode(choose.by_cache<RowAttentionFit>("attention_decode")),
        latent_decode(choose.by_cache<RowAttentionFit>("latent_decode")),
        attention_prefill(choose.by_cache<TiledAttentionFit>("attention_prefill")),
        latent_prefill(choose.by_cache<TiledAttentionFit>("latent_prefill")),
        decode(choose.phase("decode")),
        prefill(choose.phase("prefill")),
        stream(choose.nearest<GemmFit>("gemm", "bf16")) {
    for (std::size_t at = 0; at < gemm.fits.size(); ++at) {
      const std::string format = weight_key(choose.gpu, ByWeights<GemmFit>::weights_at(at));
      gemm.fits[at] = choose.nearest<GemmFit>("gemm", format);
      experts.fits[at] = choose.experts(format);
    }
    stream.assumption = "norms and activations are unmeasured; they take a BF16 GEMM's floor and bandwidth";
  }

  const PhaseFits& in(Phase phase) const { return phase == Phase::decode ? decode : prefill; }

  ByWeights<GemmFit> gemm;
  ByWeights<ExpertFits> experts;
  ByCache<RowAttentionFit> attention_decode, latent_decode;
  ByCache<TiledAttentionFit> attention_prefill, latent_prefill;
  PhaseFits decode, prefill;
  GemmFit stream;
};

Kernels::Kernels(const Gpu& gpu, const std::string& libraries) : gpu_(gpu) {
  const std::vector<std::string> names(kKernelLibraries.begin(), kKernelLibraries.end());
  const Chooser chooser{gpu, load_kernel_fits(gpu.kernels),
                        names[find_name("set of kernel libraries", libraries, names)]};
  coefficients_ =
      with_origin(gpu.kernels, [&] { return std::make_shared<const KernelCoefficients>(chooser); });
}

KernelCost Kernels::gemm(const GemmShape& shape) const {
  return gemm_cost(gpu_, coefficients_->gemm[shape.weights], shape);
}

KernelCost Kernels::attention(Phase phase, const AttentionShape& shape) const {
  if (phase == Phase::decode) return decode_cost(gpu_, coefficients_->attention_decode[shape.cache], shape);
  // Keys wider than values have kernels of their own, written for latent attention.
  const auto& fits =
      shape.key_dim > shape.value_dim ? coefficients_->latent_prefill : coefficients_->attention_prefill;
  return prefill_cost(gpu_, fits[shape.cache], shape);
}

KernelCost Kernels::latent_decode(const LatentShape& shape) const {
  return latent_cost(gpu_, coefficients_->latent_decode[shape.cache], shape);
}

KernelCost Kernels::sparse_attention(Phase phase, const SparseShape& shape) const {
  const PhaseFits& fits = coefficients_->in(phase);
  return sparse_cost(gpu_, (shape.ratio == 1 ? fits.sparse : fits.compressed)[shape.latent.cache], shape);
}

KernelCost Kernels::index(Phase phase, const IndexShape& shape) const {
  const PhaseFits& fits = coefficients_->in(phase);
  return index_cost(gpu_, (shape.ratio == 1 ? fits.index : fits.compressed_index)[shape.cache], shape);
}

KernelCost Kernels::scan(Phase phase, const ScanShape& shape) const {
  const PhaseFits& fits = coefficients_->in(phase);
  KernelCost cost = recurrence_cost(gpu_, fits.recurrence, shape);
  const KernelCost convolution = convolution_cost(gpu_, fits.convolution, shape);
  cost.time += convolution.time;
  cost.floor += convolution.floor;
  cost.memory_bound += convolution.memory_bound;
  cost.arithmetic_bound += convolution.arithmetic_bound;
  if (shape.block.rule == Recurrent::Rule::mamba2) {
    cost.assumption = "Mamba-2's recurrence is unmeasured; it takes the gated delta rule's coefficients";
  }
  return cost;
}

KernelCost Kernels::experts(const ExpertShape& shape) const {
  const ExpertFits& fits = coefficients_->experts[shape.weights];
  const KernelCost usual = expert_cost(gpu_, fits.usual, shape);
  if (!fits.second || (fits.second_needs_dispatch && !shape.dispatched)) return usual;
  const KernelCost second = expert_cost(gpu_, *fits.second, shape);
  return second.time < usual.time ? second : usual;
}

KernelCost Kernels::stream(Bytes traffic) const {
  return stream_cost(gpu_, coefficients_->stream, traffic);
}

}  // namespace racktwin
