#include "racktwin/calibration/kernel_fitter.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/cost/kernels.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kFewestRows = 20;
// A fit sees at most about this many typical rows, and fewer others, to be unbiased where it is used.
constexpr double kTypicalRows = 1200;
constexpr double kOthersPerTypicalRow = 0.6;
constexpr double kFewestOthers = 100;
constexpr int kStarts = 3;

using KernelRows = std::vector<const KernelRow*>;

// All the coefficients of `fit` but those named, which the rows cannot tell from the others.
template <typename Fit>
void add_unknowns(std::vector<Unknown>& unknowns, Fit& fit, const std::vector<std::string_view>& held = {}) {
  for (const auto& each : coefficients_of(fit)) {
    if (std::ranges::count(held, each.key) == 0)
      unknowns.push_back({&(fit.*each.member), each.least, each.most});
  }
}

// `predict` prices the row of that index under the unknowns' present values.
void fit_rows(const std::vector<Unknown>& unknowns, const KernelRows& rows,
              const std::function<Seconds(std::size_t)>& predict) {
  const auto residuals = [&] {
    std::vector<double> errors(rows.size());
    for (std::size_t at = 0; at < rows.size(); ++at) errors[at] = std::log(predict(at) / rows[at]->time);
    return errors;
  };
  // A limit that binds in no row has no slope, so one start can leave it unused.
  Random random(0, "starts");
  const std::vector<double> first = values_of(unknowns);
  std::vector<double> best;
  double least_error = 0;
  for (int start = 0; start < kStarts; ++start) {
    set_values(unknowns, first);
    for (const Unknown& each : unknowns) *each.value *= start == 0 ? 1 : std::exp(0.7 * random.normal());
    fit_least_squares(unknowns, residuals);
    double error = 0;
    for (const double residual : residuals()) error += std::abs(residual);
    if (start > 0 && error >= least_error) continue;
    best = values_of(unknowns);
    least_error = error;
  }
  set_values(unknowns, best);
}

bool is_block(const KernelRow& row) {
  return std::holds_alternative<BlockCall>(row.call);
}

// The rows that each fit sees. One engine's blocks are fitted together, as they share an indexer.
std::map<KernelKey, KernelRows> rows_to_fit(const MeasuredGpu& measured) {
  std::map<KernelKey, KernelRows> groups;
  for (const KernelRow& row : measured.rows) {
    if (!row.served || row.held_out) continue;
    groups[is_block(row) ? KernelKey{row.key.libraries, row.key.kind} : row.key].push_back(&row);
  }
  std::erase_if(groups, [](const auto& group) { return group.second.size() < kFewestRows; });
  for (auto& [key, rows] : groups) {
    // Hashed, since a stride could fall in step with the table's loops.
    Random random(0, "rows to fit");
    const double typical = std::ranges::count_if(rows, [](const KernelRow* row) { return is_typical(*row); });
    const double others = std::ssize(rows) - typical;
    const double others_kept =
        std::max(kFewestOthers, kOthersPerTypicalRow * std::min(typical, kTypicalRows));
    std::erase_if(rows, [&](const KernelRow* row) {
      return random.uniform() >= (is_typical(*row) ? kTypicalRows / typical : others_kept / others);
    });
  }
  return groups;
}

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
  const KernelFit fit = nearest_fit(fits, {row.key.libraries, "kimi_convolution_decode", row.key.format});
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
  std::vector<Seconds> beside;
  for (const KernelRow* row : rows) beside.push_back(fused_convolution(gpu, fits, *row));
  fit_rows(unknowns, rows, [&](std::size_t at) { return price(gpu, fit, *rows[at]).time + beside[at]; });
}

// What a block benchmark spends outside projections, attention and index: norms, rotations, cache writes,
// and the host's launches where it ran outside a CUDA graph.
struct BlockOverhead {
  double fixed_us = 10;
  double hidden_passes = 4;
  double head_passes = 2;
  double host_us = 0;

  std::vector<Unknown> unknowns(const KernelRows& rows) {
    const auto fastest = std::ranges::min(rows, {}, [](const KernelRow* row) { return row->time; });
    host_us = 0.9 * fastest->time / kMicrosecond;
    std::vector<Unknown> all = {
        {&fixed_us, -60, 400}, {&hidden_passes, 0, 40}, {&head_passes, 0, 10}, {&host_us, 0, 5000}};
    // These ran in a CUDA graph, so all their fixed time is the GPU's, and belongs to the kernels.
    if (rows.front()->key.kind == "block_sparse_decode") {
      fixed_us = host_us = 0;
      return {all[1], all[2]};
    }
    return all;
  }

  Seconds around(const Gpu& gpu, const BlockCall& block, Seconds kernels) const {
    const double values = hidden_passes * block.hidden + head_passes * block.query_width;
    const Bytes moved = bytes_per_element(Format::bf16) * (block.tokens * values);
    return std::max(kernels + fixed_us * kMicrosecond + moved / gpu.hbm_bandwidth,
                    (1 + host_us) * kMicrosecond);
  }
};

std::vector<Seconds> projection_times(const Gpu& gpu, const KernelFits& fits, const KernelRows& rows) {
  std::map<Format, GemmFit> gemms;
  std::vector<Seconds> times(rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    for (const GemmShape& shape : std::get<BlockCall>(rows[at]->call).projections) {
      if (!gemms.contains(shape.weights.format)) {
        const KernelKey key{rows[at]->key.libraries, "gemm", weight_key(gpu, shape.weights)};
        gemms[shape.weights.format] = std::get<GemmFit>(nearest_fit(fits, key));
      }
      times[at] += gemm_cost(gpu, gemms[shape.weights.format], shape).time;
    }
  }
  return times;
}

// A block's floors cannot be told apart, so attention takes that of latent decode. So does the index, unless
// the rows hold blocks both with and without one.
void fit_blocks(const Gpu& gpu, const KernelKey& group, const KernelRows& rows, KernelFits& fits) {
  RowAttentionFit start;
  start.floor_us =
      std::get<RowAttentionFit>(nearest_fit(fits, {group.libraries, "latent_decode", "fp8"})).floor_us;
  start.peak_share = 0.3;
  start.tile_rows = 48;
  const bool decode = rows.front()->phase == Phase::decode;
  std::vector<Unknown> unknowns;
  const auto fit_at = [&](const std::string& kind, const std::string& format, bool own_floor) {
    const auto [entry, is_new] = fits.try_emplace({group.libraries, kind, format}, start);
    auto* fit = &std::get<RowAttentionFit>(entry->second);
    if (is_new) add_unknowns(unknowns, *fit, {"softness", own_floor ? "" : "floor_us"});
    return fit;
  };
  const bool some_lack_index = std::ranges::any_of(
      rows, [](const KernelRow* row) { return std::get<BlockCall>(row->call).index.indexer.heads == 0; });
  const RowAttentionFit* index =
      fit_at(fmt::format("{}index_{}", group.kind.starts_with("compressed") ? "compressed_" : "",
                         decode ? "decode" : "prefill"),
             "fp8", decode && some_lack_index);
  std::vector<const RowAttentionFit*> attention;
  attention.reserve(rows.size());
  for (const KernelRow* row : rows) attention.push_back(fit_at(group.kind, row->key.format, false));
  BlockOverhead overhead;
  for (const Unknown& each : overhead.unknowns(rows)) unknowns.push_back(each);

  const std::vector<Seconds> projections = projection_times(gpu, fits, rows);
  fit_rows(unknowns, rows, [&](std::size_t at) {
    const auto& block = std::get<BlockCall>(rows[at]->call);
    return overhead.around(gpu, block,
                           projections[at] +
                               sparse_cost(gpu, *attention[at], std::get<SparseShape>(block.attention)).time +
                               index_cost(gpu, *index, block.index).time);
  });
}

// Attention takes the floor of dense decode. So does the index in prefill, where the host's time hides it.
void fit_block_sparse(const Gpu& gpu, const KernelKey& group, const KernelRows& rows, KernelFits& fits) {
  const bool decode = rows.front()->phase == Phase::decode;
  BlockSparseFit start;
  start.floor_us =
      std::get<RowAttentionFit>(nearest_fit(fits, {group.libraries, "attention_decode", "bf16"})).floor_us;
  start.peak_share = 0.1;
  std::vector<Unknown> unknowns;
  const auto fit_at = [&](const KernelKey& key, const std::vector<std::string_view>& held) {
    const auto [entry, is_new] = fits.try_emplace(key, start);
    auto* fit = &std::get<BlockSparseFit>(entry->second);
    if (is_new) add_unknowns(unknowns, *fit, held);
    return fit;
  };
  std::vector<const BlockSparseFit*> attention;
  attention.reserve(rows.size());
  // TensorRT-LLM has only a reference kernel for Hopper, which masks the keys that were not chosen.
  const bool may_mask = group.libraries == "trtllm" && gpu.generation == Generation::hopper;
  for (const KernelRow* row : rows)
    attention.push_back(fit_at(row->key, {"floor_us", "softness", may_mask ? "" : "masked_share"}));
  start.tile_rows = 2;
  start.block_us = 0;
  KernelKey index_key{group.libraries, "block_index_decode", "bf16"};
  std::vector<std::string_view> held = {"softness", "masked_share", "block_us"};
  if (!decode) {
    // Few prompts were timed with long prefixes, which are read as fast as in decode.
    start.bandwidth_share = std::get<BlockSparseFit>(nearest_fit(fits, index_key)).bandwidth_share;
    index_key.kind = "block_index_prefill";
    held = {"softness", "masked_share", "floor_us", "bandwidth_share"};
  }
  const BlockSparseFit* index = fit_at(index_key, held);
  BlockOverhead overhead;
  for (const Unknown& each : overhead.unknowns(rows)) unknowns.push_back(each);

  const std::vector<Seconds> projections = projection_times(gpu, fits, rows);
  fit_rows(unknowns, rows, [&](std::size_t at) {
    const auto& block = std::get<BlockCall>(rows[at]->call);
    return overhead.around(
        gpu, block,
        projections[at] +
            block_sparse_cost(gpu, *attention[at], std::get<BlockSparseShape>(block.attention)).time +
            block_index_cost(gpu, *index, block.index).time);
  });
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

void add_block_overheads(const MeasuredGpu& measured, std::vector<Seconds>& times) {
  for (const auto& group : rows_to_fit(measured)) {
    const KernelRows& rows = group.second;
    BlockOverhead overhead;
    const auto whole = [&](const KernelRow& row) {
      return overhead.around(measured.gpu, std::get<BlockCall>(row.call), times[&row - measured.rows.data()]);
    };
    fit_rows(overhead.unknowns(rows), rows, [&](std::size_t at) { return whole(*rows[at]); });
    for (const KernelRow& row : measured.rows) {
      if (row.key.libraries == group.first.libraries) times[&row - measured.rows.data()] = whole(row);
    }
  }
}

}  // namespace

void fit_kernels(const MeasuredGpu& measured, KernelFits& fits) {
  for (const auto& group : rows_to_fit(measured)) {
    const KernelRows& rows = group.second;
    if (group.first.kind.starts_with("block_sparse")) {
      fit_block_sparse(measured.gpu, group.first, rows, fits);
    } else if (is_block(*rows.front())) {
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
