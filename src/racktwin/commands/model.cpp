#include "racktwin/commands/model.hpp"

#include <algorithm>
#include <map>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/config_tower.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/model/tower.hpp"

namespace racktwin {
namespace {

std::string clause(std::string_view label, int size) {
  return size > 0 ? fmt::format(", {} {}", label, size) : "";
}

std::string describe(const Indexer& indexer) {
  return clause(indexer.reused ? "reused top" : "top", indexer.top_k);
}

std::string describe(const Attention& block) {
  return fmt::format("{} heads of {}, {}{}{}", block.heads, block.head_dim,
                     block.keys == Attention::Keys::earlier_layer
                         ? "shared cache"
                         : fmt::format("{} KV{}", block.kv_heads,
                                       block.keys == Attention::Keys::image ? " of an image" : ""),
                     clause(block.chunked ? "chunk" : "window", block.window), describe(block.indexer));
}

std::string describe(const LatentAttention& block) {
  return fmt::format("{} heads, latent {}+{}{}", block.heads, block.kv_rank, block.rope_dim,
                     describe(block.indexer));
}

std::string describe(const CompressedAttention& block) {
  return fmt::format("{} heads, window {}{}{}", block.heads, block.window, clause("ratio", block.ratio),
                     describe(block.indexer));
}

std::string describe(const Recurrent& block) {
  constexpr std::array kRules = {"DeltaNet", "Mamba-2", "Kimi delta", "Mamba", "Convolution"};
  return fmt::format("{}, {} heads of {}, state {}", kRules[static_cast<std::size_t>(block.rule)],
                     block.heads, block.head_dim, block.state_dim);
}

std::string describe(const DenseFfn& block) {
  return fmt::format("width {}", block.width);
}

std::string describe(const Experts& block) {
  return fmt::format("{} of {}, width {}{}{}{}", block.top_k, block.count, block.width,
                     clause("shared", block.shared_width), clause("latent", block.latent_dim),
                     block.routing.hashed ? ", hashed" : "");
}

std::string describe(const Lookup& block) {
  return fmt::format("{} of {} rows, width {}", block.reads, show_count(block.rows), block.width);
}

ModelPart part_of(const Block& block, int count, const ModelResult& result) {
  ModelPart part{.kind = block_kinds()[block.shape.index()],
                 .shape = std::visit([](const auto& shape) { return describe(shape); }, block.shape),
                 .count = count,
                 .cache = count * cache_of(block.shape, result.subject.cache_format).at(result.context)};
  std::map<std::string, std::int64_t> shares;
  for (const TensorShape& tensor : tensors_of(block.shape, result.subject.model)) {
    const WeightFormat format = block.formats[tensor.role];
    const std::int64_t elements = count * tensor.elements();
    part.parameters += elements;
    part.weights += static_cast<double>(elements) * bytes_per_element(format);
    if (!group_of(block.shape, tensor.role).empty()) shares[name_of(format)] += elements;
  }
  for (const auto& share : shares) part.formats.push_back(share.first);
  std::ranges::stable_sort(part.formats, std::greater(),
                           [&](const std::string& name) { return shares.at(name); });
  return part;
}

void add_blocks(ModelResult& result, const std::vector<Block>& blocks, bool draft) {
  for (auto block = blocks.begin(); block != blocks.end(); ++block) {
    const auto is_equal = [&](const Block& other) {
      return other.shape == block->shape && other.formats == block->formats;
    };
    if (std::any_of(blocks.begin(), block, is_equal)) continue;
    result.parts.push_back(
        part_of(*block, static_cast<int>(std::ranges::count_if(blocks, is_equal)), result));
    result.parts.back().draft = draft;
  }
}

ModelPart vocabulary_part(const Model& model, Role role) {
  const bool is_head = role == Role::head;
  const bool is_tied = is_head && model.tied_embeddings;
  ModelPart part{
      .kind = is_head ? "head" : "embedding",
      .shape = is_tied ? "tied to the embedding" : fmt::format("{} x {}", model.vocabulary, model.hidden),
      .count = 1,
      .formats = {name_of(model.formats[is_tied ? Role::embedding : role])}};
  // The head's part has all else that lies outside the blocks.
  for (const TensorShape& tensor : tensors_of(model)) {
    if ((tensor.role != Role::embedding) != is_head) continue;
    part.parameters += tensor.elements();
    part.weights += static_cast<double>(tensor.elements()) * bytes_per_element(model.formats[tensor.role]);
  }
  return part;
}

// Its embedding's part also holds the small parameters.
void add_tower(ModelResult& result, const Tower& tower) {
  const auto add = [&](std::string kind, std::string shape, std::ptrdiff_t count, std::int64_t elements) {
    result.parts.push_back(
        {.kind = std::move(kind),
         .shape = std::move(shape),
         .vision = true,
         .count = static_cast<int>(count),
         .formats = {std::string(name_of(Format::bf16))},
         .parameters = count * elements,
         .weights = static_cast<double>(count * elements) * bytes_per_element(Format::bf16)});
  };
  add("embedding", fmt::format("{} x {}, with positions and biases", tower.patch_inputs, tower.hidden), 1,
      std::int64_t{tower.patch_inputs} * tower.hidden + tower.small_parameters);
  for (auto block = tower.blocks.begin(); block != tower.blocks.end(); ++block) {
    if (std::ranges::find(tower.blocks, block->shape, &Block::shape) != block) continue;
    std::int64_t elements = 0;
    for (const TensorShape& tensor : tensors_of(block->shape, tower.hidden)) elements += tensor.elements();
    add(block_kinds()[block->shape.index()],
        std::visit([](const auto& shape) { return describe(shape); }, block->shape),
        std::ranges::count(tower.blocks, block->shape, &Block::shape), elements);
  }
  for (auto matrix = tower.projector.begin(); matrix != tower.projector.end(); ++matrix) {
    if (std::ranges::find(tower.projector, *matrix) != matrix) continue;
    add("projector", fmt::format("{} x {}", matrix->inputs, matrix->outputs),
        std::ranges::count(tower.projector, *matrix), std::int64_t{matrix->inputs} * matrix->outputs);
  }
}

}  // namespace

void declare(Schema& schema, ModelRequest& request) {
  schema.about("Describe a model: its blocks, weights and cache",
               "racktwin model deepseek-r1 --precision nvfp4 --context 32K");
  declare_model(schema, request.model);
  schema.count("--context", "The tokens to size the cache for (default: the model's limit)", request.context,
               1, kMostTokens);
  declare_media(schema, request.media);
  declare_system(schema, request.system);
}

ModelResult describe_model(const ModelRequest& request) {
  ModelResult result{.subject = resolve_subject(load_model(request.model.model), request.model,
                                                load_system(request.system).gpu)};
  Model& model = result.subject.model;
  result.context = request.context.value_or(model.max_context);
  if (result.context > model.max_context) {
    model.assumptions.push_back(
        fmt::format("{} tokens is past the model's limit of {}; serving it needs --max-model-len",
                    show_count(result.context), show_count(model.max_context)));
  }
  result.parameters = parameters(model);
  result.active_parameters = active_parameters(model);
  result.weights = weight_bytes(model);
  result.cache = cache_bytes(model, result.context, result.subject.cache_format);
  for (const Block& block : model.blocks) {
    result.cache_per_token += cache_of(block.shape, result.subject.cache_format).per_token;
  }
  result.parts.push_back(vocabulary_part(model, Role::embedding));
  add_blocks(result, model.blocks, false);
  result.parts.push_back(vocabulary_part(model, Role::head));
  add_blocks(result, model.draft_blocks, true);
  if (!lacks_its_tower(model)) result.vision_parameters = model.vision ? parameters(*model.vision) : 0;
  if (model.vision) add_tower(result, *model.vision);
  if (request.media.has_any()) {
    result.visual = visual_of(model, request.media);
    if (request.media.image_count() > 0) add_once(model.assumptions, model.vision->processor.assumption);
    if (request.media.video) add_once(model.assumptions, model.vision->processor.clip_assumption);
  }
  return result;
}

}  // namespace racktwin
