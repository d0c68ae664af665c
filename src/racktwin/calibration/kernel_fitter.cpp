#include "racktwin/calibration/kernel_fitter.hpp"

#include <algorithm>

#include "racktwin/calibration/kernel_block_fitter.hpp"
#include "racktwin/cost/kernels.hpp"

namespace racktwin {
namespace {

KernelCost price(const Gpu& gpu, const GemmFit& fit, const KernelRow& row) {
  if (const auto* streams = std::get_if<StreamsShape>(&row.call)) return streams_cost(gpu, fit, *streams);
  return gemm_cost(gpu, fit, std::get<GemmShape>(row.call));
}

KernelCost price(const Gpu& gpu, const ExpertFit& fit, const KernelRow& row) {
  return expert_cost(gpu, fit, std::get<ExpertShape>(row.call));
}

KernelCost price(const Gpu& gpu, const TiledAttentionFit& fit, const KernelRow& row) {
  if (const auto* encoder = std::get_if<EncoderShape>(&row.call)) return encoder_cost(gpu, fit, *encoder);
  return prefill_cost(gpu, fit, std::get<AttentionShape>(row.call));
}

KernelCost price(const Gpu& gpu, const RowAttentionFit& fit, const KernelRow& row) {
  if (const auto* latent = std::get_if<LatentShape>(&row.call)) return latent_cost(gpu, fit, *latent);
  return decode_cost(gpu, fit, std::get<AttentionShape>(row.call));
}

KernelCost price(const Gpu& gpu, const ScanFit& fit, const KernelRow& row) {
  const auto& shape = std::get<ScanShape>(row.call);
  const bool convolves = row.key.kind.find("convolution") != std::string::npos;
  return convolves ? convolution_cost(gpu, fit, shape) : recurrence_cost(gpu, fit, row.phase, shape);
}

Seconds fused_convolution(const Gpu& gpu, const KernelFits& fits, const KernelRow& row) {
  if (!row.fused) return {};
  const KernelFit fit =
      nearest_fit(fits, {row.key.libraries, "per_channel_convolution_decode", row.key.format});
  return convolution_cost(gpu, std::get<ScanFit>(fit), std::get<ScanShape>(row.call)).time;
}

template <typename Fit>
void fit_kernel(const Gpu& gpu, const KernelRows& rows, const KernelFits& fits, Fit& fit) {
  std::vector<std::string_view> held;
  if constexpr (std::is_same_v<Fit, GemmFit>) {
    // Streams are read and written in one proportion, and have few products.
    if (std::holds_alternative<StreamsShape>(rows.front()->call)) {
      held = {"peak_share", "write_share", "input_passes"};
      fit.peak_share = fit.write_share = 1;
      fit.input_passes = 0;
    }
  }
  if constexpr (std::is_same_v<Fit, TiledAttentionFit>) {
    // Only one such width was timed.
    if (rows.front()->key.kind.ends_with("unaligned")) held = {"softmax_dims"};
  }
  if constexpr (std::is_same_v<Fit, ScanFit>) {
    // Where every row has one token, the state's bytes alone set the time.
    const auto has_one_token = [](const KernelRow* row) {
      return std::get<ScanShape>(row->call).batch.queries == 1;
    };
    if (std::ranges::all_of(rows, has_one_token))
      held = {"peak_share", "softness", "tile_tokens", "depth_ns"};
    const bool decodes = rows.front()->phase == Phase::decode;
    fit.peak_share = 0.03;  // the rate of FP32 without tensor cores
    fit.tile_tokens = decodes ? 0 : 32;
    fit.depth_ns = held.empty() ? 5 : 0;
  }
  std::vector<Unknown> unknowns;
  add_unknowns(unknowns, fit, held);
  if constexpr (std::is_same_v<Fit, ScanFit>) {
    // Only drafts are taken one by one. A prompt goes in chunks, which is far quicker for each token.
    constexpr double kDeepestChunkedNs = 100;
    if (rows.front()->phase == Phase::prefill)
      std::ranges::find(unknowns, &fit.depth_ns, &Unknown::value)->most = kDeepestChunkedNs;
  }
  std::vector<Seconds> beside;
  beside.reserve(rows.size());
  for (const KernelRow* row : rows) beside.push_back(fused_convolution(gpu, fits, *row));
  fit_rows(unknowns, rows, [&](std::size_t at) { return price(gpu, fit, *rows[at]).time + beside[at]; });
}

// Prices a row as a user of Kernels would.
struct Pricer {
  const Gpu& gpu;
  const KernelFits& fits;
  const Kernels& kernels;
  const KernelRow& row;

  Seconds operator()(const GemmShape& shape) const { return kernels.gemm(shape).time; }
  Seconds operator()(const ExpertShape& shape) const { return kernels.experts(shape).time; }
  Seconds operator()(const AttentionShape& shape) const { return kernels.attention(row.phase, shape).time; }
  Seconds operator()(const LatentShape& shape) const { return kernels.latent_decode(shape).time; }
  // Kernels gives only the sum of the convolution and the recurrence, which are timed apart.
  Seconds operator()(const ScanShape&) const {
    return price(gpu, std::get<ScanFit>(nearest_fit(fits, row.key)), row).time +
           fused_convolution(gpu, fits, row);
  }
  Seconds operator()(const EncoderShape& shape) const { return kernels.encoder_attention(shape).time; }
  Seconds operator()(const StreamsShape& shape) const { return kernels.mix_streams(shape).time; }
  Seconds operator()(const SparseShape& shape) const {
    return kernels.sparse_attention(row.phase, shape).time;
  }
  Seconds operator()(const BlockSparseShape& shape) const {
    return kernels.block_sparse_attention(row.phase, shape).time;
  }
  Seconds operator()(const BlockCall& block) const {
    Seconds time = std::visit(*this, block.attention) + kernels.index(row.phase, block.index).time;
    for (const GemmShape& shape : block.projections) time += kernels.gemm(shape).time;
    return time;
  }
};

}  // namespace

void fit_kernels(const MeasuredGpu& measured, KernelFits& fits) {
  for (const auto& group : rows_to_fit(measured)) {
    const KernelRows& rows = group.second;
    if (is_block(*rows.front())) {
      fit_blocks(measured.gpu, group.first, rows, fits);
    } else {
      KernelFit& fit = fits[group.first] = unfitted(group.first.kind);
      std::visit(
          [&]<typename Fit>(Fit& each) {
            if constexpr (!std::is_same_v<Fit, BlockSparseFit>) fit_kernel(measured.gpu, rows, fits, each);
          },
          fit);
    }
  }
}

std::vector<Seconds> predict_kernels(const MeasuredGpu& measured) {
  const KernelFits fits = load_kernel_file(measured.gpu.kernels).fits;
  std::map<std::string, Kernels> engines;
  std::vector<Seconds> times;
  for (const KernelRow& row : measured.rows) {
    const Kernels& kernels =
        engines.try_emplace(row.key.libraries, measured.gpu, row.key.libraries).first->second;
    times.push_back(std::visit(Pricer{measured.gpu, fits, kernels, row}, row.call));
  }
  if (!measured.rows.empty() && is_block(measured.rows.front())) add_block_overheads(measured, times);
  return times;
}

KernelScore score_kernels(const MeasuredGpu& measured) {
  const std::vector<Seconds> times = predict_kernels(measured);
  std::vector<double> all, typical;
  for (std::size_t at = 0; at < times.size(); ++at) {
    const KernelRow& row = measured.rows[at];
    if (!row.held_out) continue;
    all.push_back(times[at] / row.time - 1);
    if (row.served && is_typical(row)) typical.push_back(all.back());
  }
  return {summarise_errors(all), summarise_errors(typical)};
}

}  // namespace racktwin
