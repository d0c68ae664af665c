// Which layouts a model allows.
#include <numeric>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/sharding/segment_builder.hpp"

namespace racktwin {
namespace {

bool splits(const Attention& block, int tp) {
  return block.heads % tp == 0 && (block.kv_heads % tp == 0 || tp % block.kv_heads == 0);
}
bool splits(const LatentAttention& block, int tp) {
  return block.heads % tp == 0;
}
bool splits(const CompressedAttention& block, int tp) {
  return block.heads % tp == 0 && block.output_groups % tp == 0;
}
bool splits(const Recurrent& block, int tp) {
  return block.heads % tp == 0 && (block.groups % tp == 0 || tp % block.groups == 0);
}
bool splits(const auto& /*feed_forward*/, int /*tp*/) {
  return true;
}

// Such an indexer reads neighbouring positions together, so one rank must have them all.
bool indexes_runs(const Model& model) {
  return std::ranges::any_of(model.blocks, [](const Block& block) {
    const auto* plain = std::get_if<Attention>(&block.shape);
    const auto* latent = std::get_if<LatentAttention>(&block.shape);
    return (plain != nullptr && plain->indexer.top_k > 0) || (latent != nullptr && latent->indexer.pool > 1);
  });
}

bool reads_earlier_cache(const Block& block) {
  const auto* plain = std::get_if<Attention>(&block.shape);
  const auto* compressed = std::get_if<CompressedAttention>(&block.shape);
  return (plain != nullptr && plain->keys == Attention::Keys::earlier_layer) ||
         (compressed != nullptr && compressed->ratio > 0 && compressed->shares_entries) ||
         (indexer_of(block.shape).runs() && indexer_of(block.shape).shares_keys);
}

// Whether `reader` would take from `block` all that it lacks.
bool lends_cache(const Block& block, const Block& reader) {
  if (block.shape.index() != reader.shape.index() || reads_earlier_cache(block)) return false;
  if (const auto* plain = std::get_if<Attention>(&block.shape))
    return plain->window == std::get<Attention>(reader.shape).window;
  const auto* compressed = std::get_if<CompressedAttention>(&block.shape);
  return compressed != nullptr ? compressed->compresses() : indexer_of(block.shape).keeps_keys();
}

// A cache does not travel between stages.
bool parts_a_shared_cache(const Model& model, int pp) {
  for (auto reader = model.blocks.rbegin(); pp > 1 && reader != model.blocks.rend(); ++reader) {
    if (!reads_earlier_cache(*reader)) continue;
    const auto lender = std::find_if(reader, model.blocks.rend(),
                                     [&](const Block& block) { return lends_cache(block, *reader); });
    for (int stage = 1; stage < pp && lender != model.blocks.rend(); ++stage) {
      const int cut = share_of(model.layers(), pp, stage).begin;
      if (lender->layer < cut && cut <= reader->layer) return true;
    }
  }
  return false;
}

template <typename Test>
std::string sizes_that(int most, Test works) {
  std::vector<std::string> valid;
  for (int size = 1; size <= most; ++size) {
    if (works(size)) valid.push_back(std::to_string(size));
  }
  return join(valid, ", ");
}

template <typename Kind>
bool has_block(const Model& model) {
  return std::ranges::any_of(model.blocks,
                             [](const Block& block) { return std::holds_alternative<Kind>(block.shape); });
}

}  // namespace

bool splits_heads(const std::vector<Block>& blocks, int tp) {
  return std::ranges::all_of(blocks, [&](const Block& block) {
    return std::visit([&](const auto& shape) { return splits(shape, tp); }, block.shape);
  });
}

int usable_dcp(const Model& model, const Layout& layout, int wanted) {
  int dcp = layout.cp > 1 || indexes_runs(model) ? 1 : std::gcd(wanted, layout.tp);
  if (dcp == 1) return 1;
  for (const auto* blocks : {&model.blocks, &model.draft_blocks}) {
    for (const Block& block : *blocks) {
      const auto* attention = std::get_if<Attention>(&block.shape);
      if (attention != nullptr && attention->window == 0)
        dcp = std::gcd(dcp, std::max(1, layout.tp / attention->kv_heads));
    }
  }
  return dcp;
}

std::string layout_obstacle(const Model& model, const Layout& layout) {
  constexpr int kWidestSuggestion = 128;
  if (!splits_heads(model.blocks, layout.tp)) {
    return fmt::format("tp={} does not split the heads of {}; use a tp of {}", layout.tp, model.name,
                       sizes_that(kWidestSuggestion, [&](int tp) { return splits_heads(model.blocks, tp); }));
  }
  if (layout.ep > 1 && !has_block<Experts>(model)) {
    return fmt::format("{} has no experts to spread; leave ep out, as in tp{}", model.name, layout.tp);
  }
  if (layout.cp > 1 && has_block<Recurrent>(model)) {
    return fmt::format("the recurrent blocks of {} read a sequence in order; leave cp out", model.name);
  }
  if (layout.cp > 1 && indexes_runs(model)) {
    return fmt::format("the indexer of {} reads neighbouring positions together; leave cp out", model.name);
  }
  if (const int dcp = usable_dcp(model, layout, layout.dcp); dcp != layout.dcp)
    return fmt::format("{} ranks do not hold the same cache of {}; divide it among {}", layout.dcp,
                       model.name, dcp);
  if (layout.pp > model.layers()) {
    return fmt::format("pp={} is more than the {} layers of {}; lower it", layout.pp, model.layers(),
                       model.name);
  }
  if (parts_a_shared_cache(model, layout.pp)) {
    return fmt::format("pp={} parts layers of {} that share a cache; use a pp of {}", layout.pp, model.name,
                       sizes_that(model.layers(), [&](int pp) { return !parts_a_shared_cache(model, pp); }));
  }
  return {};
}

}  // namespace racktwin
