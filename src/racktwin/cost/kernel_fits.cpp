#include "racktwin/cost/kernel_fits.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

template <typename Fit, typename... Own>
constexpr std::array<Coefficient<Fit>, 4 + sizeof...(Own)> with_roofline(Own... own) {
  return {{{"floor_us", &Fit::floor_us, 0.5, 100, "a call of no size"},
           {"bandwidth_share", &Fit::bandwidth_share, 0.02, 1, "attained share of HBM bandwidth"},
           {"peak_share", &Fit::peak_share, 0.001, 1, "attained share of the dense peak"},
           {"softness", &Fit::softness, 0, 1, "0 where two limits overlap fully, 1 where equal limits add"},
           own...}};
}

using Gemm = Coefficient<GemmFit>;
constexpr auto kGemm = with_roofline<GemmFit>(
    Gemm{"write_share", &GemmFit::write_share, 0.05, 1, "the speed of writing results, over that of reading"},

    Gemm{"depth_ns", &GemmFit::depth_ns, 0, 5, "one tile's time for each input, however idle the GPU"},
    Gemm{"wide_tile_ns", &GemmFit::wide_tile_ns, 0, 5, "added to depth_ns by the wider tiles of many rows"},
    Gemm{"input_passes", &GemmFit::input_passes, 0, 20, "quantising the rows, in reads of them"});

using Row = Coefficient<RowAttentionFit>;
constexpr auto kRowAttention = with_roofline<RowAttentionFit>(
    Row{"tile_rows", &RowAttentionFit::tile_rows, 8, 128, "fewer query rows cost as much as this many"},
    Row{"block_us", &RowAttentionFit::block_us, 0, 60,
        "starting and ending a wave of thread blocks, at head width 128"},
    Row{"split_us", &RowAttentionFit::split_us, 0, 60, "splitting a long context and merging the parts"},
    Row{"split_keys", &RowAttentionFit::split_keys, 256, 16384, "the context that pays half of split_us"});

using Tiled = Coefficient<TiledAttentionFit>;
constexpr auto kTiledAttention = with_roofline<TiledAttentionFit>(
    Tiled{"tile_tokens", &TiledAttentionFit::tile_tokens, 16, 512, "queries and keys lost to tile edges"},
    Tiled{"softmax_dims", &TiledAttentionFit::softmax_dims, 0, 1024, "one score's softmax, in multiply-adds"},
    Tiled{"depth_ns", &TiledAttentionFit::depth_ns, 0, 50, "one tile's time for each key, at head width 128"},
    Tiled{"passes", &TiledAttentionFit::passes, 0, 20,
          "rotating, quantising and caching Q, K and V, in reads"});

using Runs = Coefficient<BlockSparseFit>;
constexpr auto kBlockSparse = with_roofline<BlockSparseFit>(
    Runs{"tile_rows", &BlockSparseFit::tile_rows, 1, 128, "fewer query rows cost as much as this many"},
    Runs{"block_us", &BlockSparseFit::block_us, 0, 60, "starting and ending a wave of thread blocks"},
    Runs{"depth_ns", &BlockSparseFit::depth_ns, 0, 100,
         "one query's time for each key, however idle the GPU"},
    Runs{"masked_share", &BlockSparseFit::masked_share, 0, 1,
         "of the keys not chosen, those multiplied all the same"});

using Scan = Coefficient<ScanFit>;
constexpr auto kScan = with_roofline<ScanFit>(
    Scan{"tile_tokens", &ScanFit::tile_tokens, 0, 256, "a shorter sequence costs as much as this one"},
    Scan{"depth_ns", &ScanFit::depth_ns, 0, 3000,
         "one sequence's time for each token, however idle the GPU"});

using Expert = Coefficient<ExpertFit>;
constexpr auto kExpert = with_roofline<ExpertFit>(
    Expert{"tile_rows", &ExpertFit::tile_rows, 0, 256, "rows of padding for each busy expert"},
    Expert{"assignment_passes", &ExpertFit::assignment_passes, 0, 40,
           "reads and writes of each assigned row"},
    Expert{"token_passes", &ExpertFit::token_passes, 0, 10, "the same, for each token and choice seen"},
    Expert{"sort_us", &ExpertFit::sort_us, 0, 60, "sorting many tokens by expert, beyond sorting one"});

constexpr std::string_view kWeightOnly = "_weight_only";

// The format whose kernels are most like those of `format`.
std::string_view next_format(std::string_view format) {
  if (format == "nvfp4_weight_only" || format == "mxfp4_weight_only") return "int4";
  if (format == "mxfp4" || format == "mxfp8") return "fp8_block";
  if (format == "nvfp4" || format == "fp8_block" || format == "int8" || format == "bf16") return "fp8";
  return "bf16";
}

template <typename Fit>
std::string inline_table(const Fit& fit) {
  std::vector<std::string> pairs;
  for (const auto& each : coefficients_of(fit)) {
    // The fourth decimal is noise, and would print as an exponent.
    pairs.push_back(fmt::format("{} = {:.4g}", each.key, fit.*each.member < 1e-3 ? 0 : fit.*each.member));
  }
  return fmt::format("{{ {} }}", join(pairs, ", "));
}

template <typename Fit>
std::string legend(std::string_view title, std::size_t first, std::size_t count = 4) {
  std::string lines = fmt::format("# {}\n", title);
  for (const auto& each : coefficients_of(Fit()).subspan(first, count)) {
    lines += fmt::format("#   {}: {} ({} to {})\n", each.key, each.meaning, each.least, each.most);
  }
  return lines;
}

const std::map<std::string, KernelFit>& kinds() {
  static const std::map<std::string, KernelFit> all = {
      {"gemm", GemmFit()},
      {"experts", ExpertFit()},
      {"low_latency_experts", ExpertFit()},
      {"attention_decode", RowAttentionFit()},
      {"attention_prefill", TiledAttentionFit()},
      {"latent_decode", RowAttentionFit()},
      {"latent_prefill", TiledAttentionFit()},
      {"sparse_decode", RowAttentionFit()},
      {"sparse_prefill", RowAttentionFit()},
      {"index_decode", RowAttentionFit()},
      {"index_prefill", RowAttentionFit()},
      {"compressed_decode", RowAttentionFit()},
      {"compressed_prefill", RowAttentionFit()},
      {"compressed_index_decode", RowAttentionFit()},
      {"compressed_index_prefill", RowAttentionFit()},
      {"convolution_decode", ScanFit()},
      {"convolution_prefill", ScanFit()},
      {"recurrence_decode", ScanFit()},
      {"recurrence_prefill", ScanFit()},
      {"block_sparse_decode", BlockSparseFit()},
      {"block_sparse_prefill", BlockSparseFit()},
      {"block_index_decode", BlockSparseFit()},
      {"block_index_prefill", BlockSparseFit()},
      {"block_unsharded_index_decode", BlockSparseFit()},
      {"per_channel_convolution_decode", ScanFit()},
      {"per_channel_convolution_prefill", ScanFit()},
      {"per_channel_recurrence_decode", ScanFit()},
      {"per_channel_recurrence_prefill", ScanFit()},
      {"streams_read", GemmFit()},
      {"streams_write", GemmFit()},
      {"encoder_attention", TiledAttentionFit()},
      {"encoder_attention_unaligned", TiledAttentionFit()},
  };
  return all;
}

std::string parse_kind(std::string_view written) {
  std::vector<std::string> names;
  for (const auto& [name, fit] : kinds()) names.push_back(name);
  return names[find_name("kind of kernel", written, names)];
}

std::string parse_format_key(std::string_view written) {
  const std::string folded = fold_name(written);
  const std::string suffix = fold_name(kWeightOnly);
  const bool widened = folded.ends_with(suffix);
  const Format format =
      parse_format(widened ? folded.substr(0, folded.size() - suffix.size()) : std::string(written));
  return fmt::format("{}{}", name_of(format), widened ? kWeightOnly : "");
}

KernelFit read_fit(const Settings& table, KernelFit fit) {
  std::visit([&]<typename Fit>(Fit& each) { each = read_coefficients<Fit>(table, coefficients_of(each)); },
             fit);
  return fit;
}

}  // namespace

Coefficients<GemmFit> coefficients_of(const GemmFit&) {
  return kGemm;
}

Coefficients<RowAttentionFit> coefficients_of(const RowAttentionFit&) {
  return kRowAttention;
}

Coefficients<TiledAttentionFit> coefficients_of(const TiledAttentionFit&) {
  return kTiledAttention;
}

Coefficients<BlockSparseFit> coefficients_of(const BlockSparseFit&) {
  return kBlockSparse;
}

Coefficients<ScanFit> coefficients_of(const ScanFit&) {
  return kScan;
}

Coefficients<ExpertFit> coefficients_of(const ExpertFit&) {
  return kExpert;
}

KernelFit unfitted(const std::string& kind) {
  return kinds().at(kind);
}

std::string weight_key(const Gpu& gpu, WeightFormat weights) {
  if (weights.format == Format::fp16) weights.format = Format::bf16;
  // A share of the FP4 rate was measured only with NVFP4.
  if (gpu.arithmetic_for(weights) == Arithmetic::fp4) return std::string(name_of(Format::nvfp4));
  const FormatTraits& format = traits(weights.format);
  const bool widened = format.element_bits < 16 && gpu.arithmetic_for(weights) != format.arithmetic;
  return fmt::format("{}{}", format.name, widened ? kWeightOnly : "");
}

KernelFit nearest_fit(const KernelFits& fits, const KernelKey& key) {
  if (const auto found = fits.find(key); found != fits.end()) return found->second;
  constexpr int kLongestChain = 4;
  std::string_view format = key.format;
  for (int step = 0; step < kLongestChain; ++step, format = next_format(format)) {
    auto found = fits.find({key.libraries, key.kind, std::string(format)});
    // TensorRT-LLM and vLLM have one library for block-sparse attention.
    if (found == fits.end() && key.kind.starts_with("block_"))
      found = fits.find({"vllm", key.kind, std::string(format)});
    for (const std::string_view other : kKernelLibraries) {
      if (found == fits.end()) found = fits.find({std::string(other), key.kind, std::string(format)});
    }
    if (found == fits.end()) continue;
    KernelFit fit = found->second;
    const std::string assumption =
        fmt::format("{}'s {} kernel in {} is unmeasured; {}'s in {} stands in", key.libraries, key.kind,
                    key.format, found->first.libraries, format);
    std::visit(
        [&](Roofline& each) {
          if (each.assumption.empty()) each.assumption = assumption;
        },
        fit);
    return fit;
  }
  throw InputError("no {} kernel is fitted; add one, or name a built-in file as base", key.kind);
}

KernelFile load_kernel_file(const std::string& name_or_path) {
  const Settings file = open_settings("kernels", "set of kernels", name_or_path);
  KernelFits fits;
  for (const std::string_view libraries : kKernelLibraries) {
    if (!file.has(libraries)) continue;
    const Settings engine = file.table(libraries);
    for (const std::string& kind : engine.keys()) {
      KernelKey key{std::string(libraries),
                    with_origin(engine.where(kind), [&] { return parse_kind(kind); })};
      const Settings formats = engine.table(kind);
      for (const std::string& format : formats.keys()) {
        key.format = with_origin(formats.where(format), [&] { return parse_format_key(format); });
        fits[key] = read_fit(formats.table(format), unfitted(key.kind));
        std::visit([&](Roofline& each) { each.assumption = file.text("assumption", ""); }, fits[key]);
      }
    }
  }
  const double int8_share = file.has("int8_share") ? file.number("int8_share", 0.001, 4) : 1;
  file.reject_unknown_keys();
  return {std::move(fits), int8_share};
}

std::string to_toml(const KernelFile& file) {
  std::string text = "# Written by racktwin-fit-kernels. The formulas are in docs/kernels.md.\n#\n" +
                     legend<GemmFit>("Every kernel", 0) + legend<GemmFit>("gemm and streams", 4) +
                     legend<ExpertFit>("experts", 4) +
                     legend<TiledAttentionFit>("attention_prefill, latent_prefill and encoder_attention", 4) +
                     legend<BlockSparseFit>("block_sparse and block_index", 4) +
                     legend<RowAttentionFit>("Other attention, and index", 4) +
                     legend<ScanFit>("convolution and recurrence", 4, 2) + "\nformat = 1\n";
  if (file.int8_share != 1) {
    text += fmt::format(
        "# Not fitted: the dense INT8 rate over FP8's, from NVIDIA's specification table, second-hand.\n"
        "int8_share = {}\n",
        file.int8_share);
  }
  std::string_view libraries;
  for (const auto& [key, fit] : file.fits) {
    if (key.libraries != libraries) text += fmt::format("\n[{}]\n", libraries = key.libraries);
    text += fmt::format("{}.{} = {}\n", key.kind, key.format,
                        std::visit([](const auto& each) { return inline_table(each); }, fit));
  }
  return text;
}

}  // namespace racktwin
