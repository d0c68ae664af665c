#include "racktwin/cost/cache_footprint.hpp"

#include <utility>

namespace racktwin {
namespace {

// FlashMLA's FP8 entries: an FP32 scale for each 128 latent values, or a byte for each 64 compressed ones.
constexpr int kSparseScaleTile = 128;
constexpr int kCompressedScaleTile = 64;
// vLLM pads the fewer kind of layer up to the other, unless that has this many times as many.
constexpr double kLayerGroupSlack = 1.5;

struct BlockCache {
  CacheShape entries;
  CacheShape compressor;  // its inputs, until they make an entry
  Bytes window_pool;      // for each token
  bool is_grouped = true;
  int repeats = 0;
  int parts = 1;

  bool keeps_every_token() const { return entries.per_token > Bytes(); }
};

template <typename Block>
BlockCache block_cache(const Block& block, Format format, const CacheLayout& layout) {
  CacheShape shape = cache_of(block, format);
  // The keys that choose blocks stay in BF16.
  if constexpr (std::is_same_v<Block, Attention>) {
    if (block.indexer.keeps_keys() && shape.per_token > Bytes())
      shape.per_token +=
          block.indexer.head_dim * (bytes_per_element(Format::bf16) - bytes_per_element(format));
  }
  return {.entries = shape, .window_pool = shape.per_window_token * layout.window_pool};
}

BlockCache block_cache(const LatentAttention& block, Format format, const CacheLayout& layout) {
  Bytes entry = (block.kv_rank + block.rope_dim) * bytes_per_element(format);
  if (block.indexer.top_k > 0 && format == Format::fp8 && layout.scales_sparse_entries)
    entry +=
        block.rope_dim * kByte + divide_up(block.kv_rank, kSparseScaleTile) * bytes_per_element(Format::fp32);
  return {.entries = {.per_token = entry + index_entry(block.indexer)}};
}

BlockCache block_cache(const CompressedAttention& block, Format format, const CacheLayout& layout) {
  Bytes entry = block.head_dim * bytes_per_element(format);
  if (format == Format::fp8 && layout.scales_compressed_entries)
    entry += (layout.compressed_rotary_dim + divide_up(block.head_dim, kCompressedScaleTile)) * kByte;
  BlockCache cache{.entries = {.per_window_token = entry * layout.state_page_ratio, .window = block.window},
                   .window_pool = entry * layout.compressed_window_pool,
                   .is_grouped = false};
  if (!block.compresses()) return cache;
  cache.entries.per_token = (entry + index_entry(block.indexer)) / block.ratio;
  // A value and a gate in FP32. Indexed layers overlap their groups, which doubles the width and the tokens.
  const int overlap = block.overlap();
  const int width = 2 * overlap * (block.head_dim + (block.indexer.runs() ? block.indexer.head_dim : 0));
  cache.compressor = {.per_window_token = width * bytes_per_element(Format::fp32) * layout.state_page_ratio,
                      .window = overlap * block.ratio};
  // A state that is shorter than the window is kept with each page of the window.
  if (cache.compressor.window < block.window)
    cache.window_pool += cache.compressor.at(block.window) / block.window * layout.compressed_window_pool;
  return cache;
}

std::vector<BlockCache> block_caches(const Program& program, const CacheLayout& layout) {
  std::vector<BlockCache> caches;
  for (const Pass* pass : {&program.forward, &program.draft}) {
    for (const Segment& segment : pass->segments) {
      for (const Op& op : segment.ops) {
        const auto* mix = std::get_if<Mix>(&op.action);
        if (mix == nullptr || op.rows == Rows::prefilling) continue;
        caches.push_back(std::visit(
            [&](const auto& block) { return block_cache(block, program.cache, layout); }, mix->shard));
        caches.back().repeats = segment.repeats;
        caches.back().parts = mix->share.parts;
      }
    }
  }
  return caches;
}

// The layers of this block's kind once they are padded to whole groups, over their number.
double group_padding(const BlockCache& block, const std::vector<BlockCache>& all) {
  int alike = 0;
  int others = 0;
  for (const BlockCache& each : all) {
    if (each.is_grouped)
      (each.keeps_every_token() == block.keeps_every_token() ? alike : others) += each.repeats;
  }
  if (!block.is_grouped || others == 0) return 1;
  const auto [fewer, more] = std::minmax(alike, others);
  return 1.0 * round_up(alike, more < kLayerGroupSlack * fewer ? more : fewer) / alike;
}

}  // namespace

Bytes index_entry(const Indexer& indexer) {
  return indexer.keeps_keys() ? (indexer.head_dim * kByte + bytes_per_element(Format::fp32)) / indexer.pool
                              : Bytes();
}

CacheFootprint::CacheFootprint(const Program& program, const CacheLayout& layout, bool frees_outside_window) {
  const std::vector<BlockCache> caches = block_caches(program, layout);
  for (BlockCache block : caches) {
    const bool pads = layout.pads_layer_groups && frees_outside_window;
    const double copies = block.repeats * (pads ? group_padding(block, caches) : 1);
    if (frees_outside_window) {
      window_pool_per_token_ += block.window_pool * copies / block.parts;
    } else {
      block.entries.per_token += std::exchange(block.entries.per_window_token, Bytes());
    }
    add(block.entries, copies, block.parts);
    add(block.compressor, copies, block.parts);
    parts_ = std::max(parts_, block.parts);
    layers_ += block.repeats;
  }
}

void CacheFootprint::add(const CacheShape& shape, double copies, int parts) {
  per_token_ += shape.per_token * copies / parts;
  if (shape.per_window_token == Bytes() && shape.fixed == Bytes()) return;
  bounded_.push_back({.per_window_token = shape.per_window_token * copies / parts,
                      .window = shape.window,
                      .fixed = shape.fixed * copies});
}

Bytes CacheFootprint::entries(double tokens, double step_tokens) const {
  Bytes total = per_token_ * tokens;
  for (const CacheShape& shape : bounded_)
    total += shape.per_window_token * std::min(tokens, shape.window + step_tokens) + shape.fixed;
  return total;
}

}  // namespace racktwin
