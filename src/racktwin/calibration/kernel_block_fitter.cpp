#include "racktwin/calibration/kernel_block_fitter.hpp"

namespace racktwin {
namespace {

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
    if (rows.front()->key.kind.starts_with("block_") && rows.front()->phase == Phase::decode) {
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
void fit_latent_blocks(const Gpu& gpu, const KernelKey& group, const KernelRows& rows, KernelFits& fits) {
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
  // Rows with an index of their own come after the others, and keep their attention.
  const bool has_own_index = group.kind == "block_unsharded_index_decode";
  for (const KernelRow* row : rows) {
    attention.push_back(
        fit_at({group.libraries, has_own_index ? "block_sparse_decode" : group.kind, row->key.format},
               {"floor_us", "softness", may_mask ? "" : "masked_share"}));
  }
  start.tile_rows = 2;
  start.block_us = 0;
  KernelKey index_key{group.libraries, has_own_index ? group.kind : "block_index_decode", "bf16"};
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

}  // namespace

void fit_blocks(const Gpu& gpu, const KernelKey& group, const KernelRows& rows, KernelFits& fits) {
  (group.kind.starts_with("block_") ? fit_block_sparse : fit_latent_blocks)(gpu, group, rows, fits);
}

void add_block_overheads(const MeasuredGpu& measured, std::vector<Seconds>& times) {
  for (const auto& group : rows_to_fit(measured)) {
    const KernelRows& rows = group.second;
    BlockOverhead overhead;
    const auto whole = [&](const KernelRow& row) {
      return overhead.around(measured.gpu, std::get<BlockCall>(row.call), times[&row - measured.rows.data()]);
    };
    fit_rows(overhead.unknowns(rows), rows, [&](std::size_t at) { return whole(*rows[at]); });
    for (const KernelRow& row : measured.rows) {
      if (row.key.libraries == group.first.libraries && row.key.kind == group.first.kind)
        times[&row - measured.rows.data()] = whole(row);
    }
  }
}

}  // namespace racktwin
