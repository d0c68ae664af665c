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
  ByCache<BlockSparseFit> block_sparse;
  BlockSparseFit block_index;
  ScanFit convolution, recurrence, per_channel_convolution, per_channel_recurrence;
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

  // Engines differ a hundredfold here, so an engine's own kernel for a 16-bit cache is the nearest.
  ByCache<BlockSparseFit> block_sparse(const std::string& kind) const {
    ByCache<BlockSparseFit> table = by_cache<BlockSparseFit>(kind);
    if (!fits.contains({libraries, kind, "bf16"}) || fits.contains({libraries, kind, "fp8"})) return table;
    BlockSparseFit wide = table[Format::bf16];
    if (wide.assumption.empty()) {
      wide.assumption =
          fmt::format("{}'s {} kernel is measured only on a bf16 cache, which stands in", libraries, kind);
    }
    for (std::size_t at = 0; at < kFormats; ++at) {
      if (traits(static_cast<Format>(at)).element_bits < 16) table.fits[at] = wide;
    }
    return table;
  }

  // With one KV head a rank, an engine that does not shard the index heads scores them all, in a slower
  // kernel.
  BlockSparseFit one_head_index() const {
    const KernelKey own{libraries, "block_unsharded_index_decode", "bf16"};
    return nearest<BlockSparseFit>(fits.contains(own) ? own.kind : "block_index_decode", own.format);
  }

  PhaseFits phase(const std::string& name) const {
    return {by_cache<RowAttentionFit>("sparse_" + name),
            by_cache<RowAttentionFit>("index_" + name),
            by_cache<RowAttentionFit>("compressed_" + name),
            by_cache<RowAttentionFit>("compressed_index_" + name),
            block_sparse("block_sparse_" + name),
            nearest<BlockSparseFit>("block_index_" + name, "bf16"),
            nearest<ScanFit>("convolution_" + name, "bf16"),
            nearest<ScanFit>("recurrence_" + name, "bf16"),
            nearest<ScanFit>("per_channel_convolution_" + name, "bf16"),
            nearest<ScanFit>("per_channel_recurrence_" + name, "bf16")};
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

// A user's file need not have the kernels that few models run. Those of a built-in GPU then stand in.
void add_rarer_kinds(KernelFits& fits, Generation generation) {
  const auto is_rarer = [](std::string_view kind) {
    return std::ranges::any_of(std::array{"block_", "per_channel_", "streams_", "encoder_"},
                               [&](const char* family) { return kind.starts_with(family); });
  };
  if (std::ranges::any_of(fits, [&](const auto& entry) { return is_rarer(entry.first.kind); })) return;
  const std::string lender = generation == Generation::hopper ? "h200" : "b200";
  for (auto [key, fit] : load_kernel_file(lender).fits) {
    if (!is_rarer(key.kind)) continue;
    const std::string assumption =
        fmt::format("the set of kernels has no {}; {}'s stands in", key.kind, lender);
    std::visit([&](Roofline& each) { each.assumption = assumption; }, fit);
    fits.emplace(key, std::move(fit));
  }
}

std::string_view stand_in_for(Recurrent::Rule rule) {
  switch (rule) {
    case Recurrent::Rule::mamba2:
      return "Mamba-2's recurrence is unmeasured; it takes the gated delta rule's coefficients";
    case Recurrent::Rule::mamba:
      return "Mamba's recurrence is unmeasured; it takes the gated delta rule's coefficients";
    case Recurrent::Rule::convolution:
      return "a gated convolution is unmeasured; it takes the coefficients of the gated delta rule's "
             "convolution";
    case Recurrent::Rule::gated_delta:
    case Recurrent::Rule::kimi_delta:
      break;
  }
  return {};
}

}  // namespace

struct KernelCoefficients {
  KernelCoefficients(const Chooser& choose, double int8_share)
      : attention_decode(choose.by_cache<RowAttentionFit>("attention_decode")),
        latent_decode(choose.by_cache<RowAttentionFit>("latent_decode")),
        attention_prefill(choose.by_cache<TiledAttentionFit>("attention_prefill")),
        latent_prefill(choose.by_cache<TiledAttentionFit>("latent_prefill")),
        decode(choose.phase("decode")),
        prefill(choose.phase("prefill")),
        one_head_index(choose.one_head_index()),
        encoder(choose.nearest<TiledAttentionFit>("encoder_attention", "bf16")),
        unaligned_encoder(choose.nearest<TiledAttentionFit>("encoder_attention_unaligned", "bf16")),
        streams_read(choose.nearest<GemmFit>("streams_read", "bf16")),
        streams_write(choose.nearest<GemmFit>("streams_write", "bf16")),
        stream(choose.nearest<GemmFit>("gemm", "bf16")),
        in_int8(choose.gpu) {
    in_int8.fp8 *= int8_share;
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
  BlockSparseFit one_head_index;
  TiledAttentionFit encoder, unaligned_encoder;
  GemmFit streams_read, streams_write, stream;
  Gpu in_int8;  // with the INT8 rate in place of FP8's
};

Kernels::Kernels(const Gpu& gpu, const std::string& libraries) : gpu_(gpu) {
  const std::vector<std::string> names(kKernelLibraries.begin(), kKernelLibraries.end());
  KernelFile file = load_kernel_file(gpu.kernels);
  add_rarer_kinds(file.fits, gpu.generation);
  const Chooser chooser{gpu, std::move(file.fits),
                        names[find_name("set of kernel libraries", libraries, names)]};
  coefficients_ = with_origin(
      gpu.kernels, [&] { return std::make_shared<const KernelCoefficients>(chooser, file.int8_share); });
}

const Gpu& Kernels::gpu_for(WeightFormat weights) const {
  return weights.format == Format::int8 ? coefficients_->in_int8 : gpu_;
}

KernelCost Kernels::gemm(const GemmShape& shape) const {
  return gemm_cost(gpu_for(shape.weights), coefficients_->gemm[shape.weights], shape);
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
  const bool is_plain = shape.ratio == 1 && shape.window == 0;
  return sparse_cost(gpu_, (is_plain ? fits.sparse : fits.compressed)[shape.latent.cache], shape);
}

KernelCost Kernels::block_sparse_attention(Phase phase, const BlockSparseShape& shape) const {
  constexpr int kMeasuredRun = 128;
  KernelCost cost =
      block_sparse_cost(gpu_, coefficients_->in(phase).block_sparse[shape.attention.cache], shape);
  if (shape.run < kMeasuredRun) {
    cost.assumption =
        "sparse attention with grouped queries is measured only on runs of 128 tokens, which stand in for "
        "shorter ones";
  }
  return cost;
}

KernelCost Kernels::encoder_attention(const EncoderShape& shape) const {
  return encoder_cost(gpu_, shape.is_aligned() ? coefficients_->encoder : coefficients_->unaligned_encoder,
                      shape);
}

KernelCost Kernels::index(Phase phase, const IndexShape& shape) const {
  const PhaseFits& fits = coefficients_->in(phase);
  if (shape.indexer.block > 1) {
    const bool has_one_head = phase == Phase::decode && shape.indexer.heads == 1;
    return block_index_cost(gpu_, has_one_head ? coefficients_->one_head_index : fits.block_index, shape);
  }
  return index_cost(gpu_, (shape.ratio == 1 ? fits.index : fits.compressed_index)[shape.cache], shape);
}

KernelCost Kernels::scan(Phase phase, const ScanShape& shape) const {
  const PhaseFits& fits = coefficients_->in(phase);
  const bool decays_per_channel = shape.block.rule == Recurrent::Rule::kimi_delta;
  KernelCost cost =
      recurrence_cost(gpu_, decays_per_channel ? fits.per_channel_recurrence : fits.recurrence, phase, shape);
  const KernelCost convolution =
      convolution_cost(gpu_, decays_per_channel ? fits.per_channel_convolution : fits.convolution, shape);
  cost.time += convolution.time;
  cost.floor += convolution.floor;
  cost.memory_bound += convolution.memory_bound;
  cost.arithmetic_bound += convolution.arithmetic_bound;
  if (cost.assumption.empty()) cost.assumption = convolution.assumption;
  if (const std::string_view own = stand_in_for(shape.block.rule); !own.empty()) cost.assumption = own;
  return cost;
}

KernelCost Kernels::mix_streams(const StreamsShape& shape) const {
  return streams_cost(gpu_, shape.writes ? coefficients_->streams_write : coefficients_->streams_read, shape);
}

KernelCost Kernels::experts(const ExpertShape& shape) const {
  const ExpertFits& fits = coefficients_->experts[shape.weights];
  const KernelCost usual = expert_cost(gpu_for(shape.weights), fits.usual, shape);
  if (!fits.second || (fits.second_needs_dispatch && !shape.dispatched)) return usual;
  const KernelCost second = expert_cost(gpu_for(shape.weights), *fits.second, shape);
  return second.time < usual.time ? second : usual;
}

KernelCost Kernels::stream(Bytes traffic) const {
  return stream_cost(gpu_, coefficients_->stream, traffic);
}

}  // namespace racktwin
