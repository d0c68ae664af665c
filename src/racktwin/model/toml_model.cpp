#include "racktwin/model/toml_model.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/family.hpp"
#include "racktwin/model/layer_pattern.hpp"
#include "racktwin/model/limits.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/tower_file.hpp"

namespace racktwin {
namespace {

int size(const Settings& table, std::string_view key, int most) {
  return static_cast<int>(table.count(key, 1, most));
}

// Where the fallback is zero, meaning none, zero may also be written.
int size_or(const Settings& table, std::string_view key, int most, int fallback) {
  return table.has(key) ? static_cast<int>(table.count(key, std::min(fallback, 1), most)) : fallback;
}

Indexer toml_indexer(const Settings& block) {
  if (!block.has("indexer")) return {};
  const Settings table = block.table("indexer");
  return {.heads = size(table, "heads", kMostHeads),
          .head_dim = size(table, "head_dim", kWidestHead),
          .top_k = size(table, "top_k", kLongestContext),
          .reused = table.flag("reused", false),
          .shares_keys = table.flag("shares_keys", false),
          .pool = size_or(table, "pool", kWidestHead, 1),
          .block = size_or(table, "block", kWidestHead, 1),
          .candidates = size_or(table, "candidates", kLongestContext, 0)};
}

BlockShape toml_attention(const Settings& table) {
  const int heads = size(table, "heads", kMostHeads);
  return Attention{.heads = heads,
                   .kv_heads = size_or(table, "kv_heads", kMostHeads, heads),
                   .head_dim = size(table, "head_dim", kWidestHead),
                   .window = size_or(table, "window", kLongestContext, 0),
                   .chunked = table.flag("chunked", false),
                   .output_gate = table.flag("output_gate", false),
                   .shared_kv = table.flag("shared_kv", false),
                   .qk_norm = table.flag("qk_norm", false),
                   .norm_spans_heads = table.flag("norm_spans_heads", false),
                   .gates_whole_heads = table.flag("gates_whole_heads", false),
                   .sinks = table.flag("sinks", false),
                   .value_dim = size_or(table, "value_dim", kWidestHead, 0),
                   .keys = read_choice<Attention::Keys>(table, "keys", {"own", "earlier_layer", "image"}),
                   .indexer = toml_indexer(table)};
}

BlockShape toml_latent_attention(const Settings& table) {
  return LatentAttention{.heads = size(table, "heads", kMostHeads),
                         .query_rank = size_or(table, "query_rank", kWidestHead, 0),
                         .kv_rank = size(table, "kv_rank", kWidestHead),
                         .nope_dim = size(table, "nope_dim", kWidestHead),
                         .rope_dim = static_cast<int>(table.count("rope_dim", 0, kWidestHead)),
                         .value_dim = size(table, "value_dim", kWidestHead),
                         .indexer = toml_indexer(table),
                         .output_gate = table.flag("output_gate", false)};
}

BlockShape toml_compressed_attention(const Settings& table) {
  return CompressedAttention{.heads = size(table, "heads", kMostHeads),
                             .head_dim = size(table, "head_dim", kWidestHead),
                             .query_rank = size(table, "query_rank", kWidestHead),
                             .output_rank = size(table, "output_rank", kWidestHead),
                             .output_groups = size(table, "output_groups", kMostHeads),
                             .window = size(table, "window", kLongestContext),
                             .ratio = size_or(table, "ratio", kLongestContext, 0),
                             .indexer = toml_indexer(table),
                             .shares_entries = table.flag("shares_entries", false),
                             .overlapping = table.flag("overlapping", true)};
}

BlockShape read_recurrent(const Settings& table) {
  const std::vector<std::string> rules = {"gated_delta", "mamba2", "kimi_delta", "mamba", "convolution"};
  if (!table.has("rule")) table.fail("rule", "this is missing; give one of " + join(rules, ", "));
  const auto rule = read_choice<Recurrent::Rule>(table, "rule", rules);
  const bool has_state = rule != Recurrent::Rule::convolution;
  const bool has_rank = rule == Recurrent::Rule::kimi_delta || rule == Recurrent::Rule::mamba;
  return Recurrent{
      .rule = rule,
      .heads = size(table, "heads", kMostHeads),
      .head_dim = size(table, "head_dim", kWidestHead),
      .groups = has_state ? size(table, "groups", kMostHeads) : 1,
      .state_dim = has_state ? size(table, "state_dim", kWidestHead) : 0,
      .conv_kernel = size(table, "conv_kernel", kMostSmall),
      .gate_rank = has_rank ? size(table, "gate_rank", kWidestHead) : 0,
      .full_rank_gate = rule == Recurrent::Rule::kimi_delta && table.flag("full_rank_gate", false)};
}

BlockShape toml_lookup(const Settings& table) {
  return Lookup{.rows = size(table, "rows", kLongestContext),
                .width = size(table, "width", kWidestHead),
                .reads = size_or(table, "reads", kMostSmall, 1),
                .ngram = size_or(table, "ngram", kMostSmall, 1),
                .keys = size_or(table, "keys", kMostSmall, 1)};
}

BlockShape toml_dense(const Settings& table) {
  return DenseFfn{.width = size(table, "width", kWidestFfn), .gated = table.flag("gated", true)};
}

BlockShape toml_experts(const Settings& table) {
  const int groups = size_or(table, "groups", kMostExperts, 1);
  return Experts{.count = size(table, "count", kMostExperts),
                 .top_k = size(table, "top_k", kMostExperts),
                 .width = size(table, "width", kWidestFfn),
                 .gated = table.flag("gated", true),
                 .latent_dim = size_or(table, "latent_dim", kWidestHidden, 0),
                 .shared_width = size_or(table, "shared_width", kWidestFfn, 0),
                 .routing = {.score = read_choice<Routing::Score>(table, "score",
                                                                  {"softmax", "sigmoid", "sqrt_softplus"}),
                             .biased = table.flag("biased", false),
                             .normalised = table.flag("normalised", true),
                             .scale = table.has("scale") ? table.number("scale", 0.001, 1000) : 1,
                             .groups = groups,
                             .top_groups = size_or(table, "top_groups", kMostExperts, groups),
                             .hashed = table.flag("hashed", false),
                             .scales_input = table.flag("scales_input", false)},
                 .shared_gate = table.flag("shared_gate", false),
                 .beside_dense = table.flag("beside_dense", false)};
}

BlockShape read_block(const Settings& table, const std::string& name) {
  // In the order of block_kinds().
  constexpr std::array kReaders = {toml_attention,
                                   toml_latent_attention,
                                   toml_compressed_attention,
                                   read_recurrent,
                                   toml_dense,
                                   toml_experts,
                                   toml_lookup};
  const std::string kind = table.text("kind", name);
  const BlockShape shape =
      kReaders[with_origin(table.where("kind"), [&] { return find_name("kind", kind, block_kinds()); })](
          table);
  if (const auto flaw = flaw_in(shape)) table.fail(flaw->field, flaw->message);
  return shape;
}

void toml_blocks(const Settings& file, Model& model) {
  const Settings tables = file.table("blocks");
  const std::vector<std::string> names = tables.keys();
  std::vector<BlockShape> shapes;
  shapes.reserve(names.size());
  for (const std::string& name : names) shapes.push_back(read_block(tables.table(name), name));

  const auto expand = [&](std::string_view pattern, int layer) {
    std::vector<Block> blocks;
    for (const auto& layer_names : parse_layer_pattern(pattern)) {
      for (const std::string& name : layer_names)
        blocks.push_back({shapes[find_name("block", name, names)], layer});
      ++layer;
    }
    return blocks;
  };
  model.blocks = file.parsed("layers", [&](std::string_view pattern) { return expand(pattern, 0); });
  if (file.text("draft", "").empty()) return;
  model.draft_blocks =
      file.parsed("draft", [&](std::string_view pattern) { return expand(pattern, model.layers()); });
  model.drafts_at_once = file.flag("drafts_at_once", false);
}

void toml_formats(const Settings& table, Model& model) {
  for (const std::string& part : part_names()) {
    if (!table.has(part)) continue;
    const WeightFormat format = table.parsed(part, parse_weight_format);
    if (part == "weights" && traits(format.format).element_bits >= 16) set_every_format(model, format.format);
    set_format(model, part, format);
  }
  if (table.has("cache")) model.cache_format = table.parsed("cache", parse_format);
  if (model.cache_format == Format::int8) table.fail("cache", "use bf16, fp8 or nvfp4");
}

Recipe family_recipe(const Settings& file) {
  if (!file.has("family")) return {};
  const std::optional<Family> family = find_family(file.text("family"));
  if (!family)
    file.fail("family", fmt::format("leave this out, or give a config's model_type, such as {}",
                                    nearest_name(file.text("family"), family_names()).value_or("llama")));
  return family->recipe;
}

// A path starts from the model file's folder.
Settings open_tower(const std::string& name, const std::string& model_path) {
  if (lower_case(name).ends_with(".toml"))
    return open_settings("towers", "tower", std::filesystem::path(model_path).parent_path() / name);
  const std::vector<std::string> names = tower_names();
  return open_settings("towers", "tower", names[find_name("tower", name, names)]);
}

bool is_table(const Settings& file, std::string_view key) {
  try {
    file.table(key);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void toml_tower(const Settings& file, const std::string& path, Model& model) {
  const auto open = [&](std::string_view name) { return open_tower(std::string(name), path); };
  const bool is_inline = is_table(file, "vision");
  if (!is_inline && file.text("vision") == "false") return;
  Settings tower = is_inline ? file.table("vision") : file.parsed("vision", open);
  if (is_inline && tower.has("base")) tower.inherit(tower.parsed("base", open));
  model.vision = std::make_shared<const Tower>(read_tower_file(tower, Json::object(), model.hidden));
  tower.reject_unknown_keys();
}

}  // namespace

Model read_toml_model(const std::string& name_or_path) {
  const Settings file = open_settings("models", "model", name_or_path);
  Model model{.name = file.text("name", ""),
              .family = file.text("family", ""),
              .hidden = size(file, "hidden", kWidestHidden),
              .vocabulary = size(file, "vocabulary", kLargestVocabulary),
              .max_context = size(file, "max_context", kLongestContext),
              .tied_embeddings = file.flag("tied_embeddings", false),
              .residual_streams = size_or(file, "residual_streams", kMostSmall, 1),
              .output_norms = file.flag("output_norms", false),
              .recipe = read_recipe(file, family_recipe(file)),
              .assumptions = file.texts("assumptions")};
  toml_blocks(file, model);
  refuse_absurd_total(model, name_or_path);
  if (file.has("formats")) toml_formats(file.table("formats"), model);
  if (file.has("vision")) toml_tower(file, name_or_path, model);
  file.texts("aliases");  // only the catalog's search uses them
  file.reject_unknown_keys();
  return model;
}

}  // namespace racktwin
