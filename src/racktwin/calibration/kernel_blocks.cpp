#include "racktwin/calibration/kernel_blocks.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

void project(BlockCall& call, WeightFormat weights, int outputs, int inputs, int copies = 1) {
  call.projections.push_back({call.tokens, outputs, inputs, weights, copies});
}

void add_indexer(BlockCall& call, const BlockSetup& setup, const Indexer& indexer, int query_rank, int keys) {
  call.index = {setup.batch, indexer, setup.ratio, Format::fp8};
  project(call, setup.weights, indexer.heads * indexer.head_dim, query_rank);
  project(call, {}, keys * indexer.head_dim + indexer.heads, call.hidden);
}

BlockCall latent_call(const BlockSetup& setup, int hidden, const LatentAttention& block) {
  const int entry = block.kv_rank + block.rope_dim;
  BlockCall call{
      .attention = SparseShape{.latent = {setup.batch, setup.heads, entry, block.kv_rank, setup.cache},
                               .top_k = block.indexer.top_k},
      .tokens = setup.batch.sequences * setup.batch.queries,
      .hidden = hidden,
      .query_width = setup.heads * entry};
  project(call, setup.weights, block.query_rank + entry, hidden);
  project(call, setup.weights, setup.heads * (block.nope_dim + block.rope_dim), block.query_rank);
  project(call, {}, block.kv_rank, block.nope_dim, setup.heads);
  project(call, {}, block.value_dim, block.kv_rank, setup.heads);
  project(call, setup.weights, hidden, setup.heads * block.value_dim);
  if (setup.indexed) add_indexer(call, setup, block.indexer, block.query_rank, 1);
  return call;
}

// Blocks with an indexer compress overlapping spans, which doubles their compressors.
BlockCall compressed_call(const BlockSetup& setup, int hidden, const CompressedAttention& block) {
  BlockCall call{.attention = SparseShape{.latent = {setup.batch, setup.heads, block.head_dim, block.head_dim,
                                                     setup.cache},
                                          .window = block.window,
                                          .ratio = setup.ratio,
                                          .top_k = setup.indexed ? block.indexer.top_k : 0},
                 .tokens = setup.batch.sequences * setup.batch.queries,
                 .hidden = hidden,
                 .query_width = setup.heads * block.head_dim};
  const int groups = std::max(1, block.output_groups * setup.heads / block.heads);
  project(call, setup.weights, block.query_rank + block.head_dim, hidden);
  project(call, setup.weights, setup.heads * block.head_dim, block.query_rank);
  project(call, {}, (setup.indexed ? 4 : 2) * block.head_dim, hidden);
  project(call, setup.weights, block.output_rank, setup.heads * block.head_dim / groups, groups);
  project(call, setup.weights, hidden, groups * block.output_rank);
  if (setup.indexed) add_indexer(call, setup, block.indexer, block.query_rank, 4);
  return call;
}

// KV heads keep their ratio to the query heads, and each has an index head.
BlockCall grouped_call(const BlockSetup& setup, int hidden, const Attention& block) {
  const int kv_heads = std::max(1, setup.heads * block.kv_heads / block.heads);
  Indexer indexer = block.indexer;
  indexer.heads = kv_heads;
  BlockCall call{.attention = BlockSparseShape{{setup.batch, setup.heads, kv_heads, block.head_dim,
                                                block.head_dim, 0, setup.cache},
                                               indexer.top_k,
                                               indexer.block},
                 .index = {setup.batch, indexer},
                 .tokens = setup.batch.sequences * setup.batch.queries,
                 .hidden = hidden,
                 .query_width = setup.heads * block.head_dim};
  project(call, setup.weights, (setup.heads + 2 * kv_heads) * block.head_dim, hidden);
  project(call, {}, (indexer.heads + 1) * indexer.head_dim, hidden);
  project(call, setup.weights, hidden, call.query_width);
  return call;
}

}  // namespace

// The tables name the model in place of the shapes, which are from each one's config.json.
BlockCall block_call(const BlockSetup& setup) {
  const auto is = [&](std::string_view name) { return setup.model.find(name) != std::string_view::npos; };
  if (is("DeepSeek-V3.2")) return latent_call(setup, 7168, {128, 1536, 512, 128, 64, 128, {64, 128, 2048}});
  if (is("GLM-5")) return latent_call(setup, 6144, {64, 2048, 512, 192, 64, 256, {32, 128, 2048}});
  if (is("DeepSeek-V4-Pro"))
    return compressed_call(setup, 7168, {128, 512, 1536, 1024, 16, 128, 0, {64, 128, 1024}});
  if (is("DeepSeek-V4-Flash"))
    return compressed_call(setup, 4096, {64, 512, 1024, 1024, 8, 128, 0, {64, 128, 512}});
  if (is("MiniMax-M3")) {
    return grouped_call(setup, 6144,
                        {.heads = 64,
                         .kv_heads = 4,
                         .head_dim = 128,
                         .indexer = {.heads = 4, .head_dim = 128, .top_k = 2048, .block = 128}});
  }
  throw InputError("the attention block of {} is not known to the fitter", quote(setup.model));
}

}  // namespace racktwin
