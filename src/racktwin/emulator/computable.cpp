#include "racktwin/emulator/computable.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/emulator/step.hpp"
#include "racktwin/model/parts.hpp"

namespace racktwin::emulator {
namespace {

// What the emulator lacks for this block, if anything.
std::string_view lack(const Attention& block) {
  if (block.keys != Attention::Keys::own) return "attention over another layer's keys or an image's";
  if (block.gates_whole_heads) return "a gate for each head";
  const Indexer& indexer = block.indexer;
  const bool chooses_runs = indexer.keeps_keys() && indexer.block > 1 && indexer.pool == 1 &&
                            indexer.heads == block.kv_heads && block.window == 0;
  return indexer.top_k == 0 || chooses_runs ? "" : "this kind of indexer";
}
std::string_view lack(const LatentAttention& block) {
  return block.indexer.block > 1 || block.indexer.candidates > 0 ? "this kind of indexer" : "";
}
std::string_view lack(const CompressedAttention& block) {
  const Indexer& indexer = block.indexer;
  const bool is_usual = indexer.block == 1 && indexer.pool == 1 && block.ratio > 0 &&
                        (indexer.candidates == 0 || !indexer.keeps_keys());
  return indexer.top_k == 0 || is_usual ? "" : "this kind of indexer";
}
std::string_view lack(const Recurrent& block) {
  if (block.rule == Recurrent::Rule::mamba) return "Mamba-1";
  if (block.rule == Recurrent::Rule::convolution) return "gated convolutions";
  const bool is_uneven = block.rule == Recurrent::Rule::kimi_delta && block.state_dim != block.head_dim;
  return is_uneven ? "Kimi's delta rule with keys and values of unequal width" : "";
}
std::string_view lack(const Lookup& block) {
  if (block.ngram > kLongestNgram) return "n-grams of this length";
  return block.ngram > 1 ? "" : "per-layer embeddings";
}
std::string_view lack(const auto& /*feed_forward*/) {
  return "";
}

}  // namespace

void require_computable(const Model& model, const Layout& layout, const LoweringOptions& options) {
  bool has_choice = false;
  for (const Block& block : model.blocks) {
    std::string_view lacking = std::visit([](const auto& shape) { return lack(shape); }, block.shape);
    const auto* compressed = std::get_if<CompressedAttention>(&block.shape);
    if (compressed != nullptr && compressed->ratio > 0 && layout.cp > 1 && !options.gathers_keys)
      lacking = "cp for compressed attention";
    const Indexer indexer = indexer_of(block.shape);
    has_choice |= indexer.runs();
    if (indexer.top_k > 0 && !has_choice) lacking = "the reuse of a choice before any is made";
    if (lacking.empty()) continue;
    throw InputError("the emulator does not compute {}, which layer {} of {} has. `estimate` still prices it",
                     lacking, block.layer, model.name);
  }
}

}  // namespace racktwin::emulator
