#include "racktwin/model/config_blocks.hpp"

#include <algorithm>
#include <map>

#include "racktwin/model/limits.hpp"

namespace racktwin {
namespace {

// `keys` gives the config's name for each field that can be flawed.
BlockShape checked(const Config& config, const BlockShape& shape,
                   const std::map<std::string_view, std::string_view>& keys) {
  if (const auto flaw = flaw_in(shape)) config.fail(keys.at(flaw->field), flaw->message);
  return shape;
}

BlockShape read_attention(const Config& config, int hidden, std::string_view layer_type) {
  const bool is_full = layer_type == "full_attention";
  Attention block{
      .heads = config.count("num_attention_heads", kMostHeads),
      .output_gate = config.flag("attn_output_gate"),
      .shared_kv = is_full && config.flag("attention_k_eq_v"),
      .qk_norm = config.flag("use_qk_norm"),
      .norm_spans_heads = config.flag("use_qk_norm") && config.text("qk_norm_type", "") == "per_layer",
      .sinks = config.flag("attention_sinks")};
  const auto kv_key = config.first_of(
      {block.shared_kv ? "num_global_key_value_heads" : "num_key_value_heads", "num_key_value_heads"});
  block.kv_heads = config.count_or(kv_key, kMostHeads, block.heads);
  const auto width_key = is_full && config.has("global_head_dim")
                             ? "global_head_dim"
                             : config.first_of({"head_dim", "attention_head_dim"});
  if (!config.has(width_key) && (hidden % block.heads != 0 || hidden / block.heads > kWidestHead)) {
    config.fail("num_attention_heads",
                "hidden_size does not split into this many heads; mend it or add head_dim");
  }
  block.head_dim = config.count_or(width_key, kWidestHead, hidden / block.heads);
  if (layer_type == "sliding_attention") block.window = config.count("sliding_window", kLongestContext);
  if (layer_type == "chunked_attention") {
    // Null turns chunks off.
    if (!config.mentions("attention_chunk_size")) config.fail_missing("attention_chunk_size");
    block.window = config.count_or("attention_chunk_size", kLongestContext, 0);
    block.chunked = block.window > 0;
  }
  if (layer_type == "indexed_attention") {
    const int run = config.count(config.first_of({"index_block_size", "sparse_block_size"}), kWidestHead);
    block.indexer = {
        .heads = config.count(config.first_of({"index_n_heads", "sparse_num_index_heads"}), kMostHeads),
        .head_dim = config.count(config.first_of({"index_head_dim", "sparse_index_dim"}), kWidestHead),
        .top_k =
            run * config.count(config.first_of({"index_topk_blocks", "sparse_topk_blocks"}), kWidestHead),
        .block = run};
  }
  return checked(config, block, {{"kv_heads", kv_key}});
}

Indexer read_indexer(const Config& config, bool reused) {
  if (!config.has("index_topk")) return {};
  return {.heads = config.count("index_n_heads", kMostHeads),
          .head_dim = config.count("index_head_dim", kWidestHead),
          .top_k = config.count("index_topk", kLongestContext),
          .reused = reused,
          .pool = config.count_or("index_kpool", kWidestHead, 1)};
}

BlockShape read_latent_attention(const Config& config, bool reuses_indexer) {
  if (!config.mentions("q_lora_rank")) config.fail_missing("q_lora_rank");
  return LatentAttention{.heads = config.count("num_attention_heads", kMostHeads),
                         .query_rank = config.count_or_zero("q_lora_rank", kWidestHead),
                         .kv_rank = config.count("kv_lora_rank", kWidestHead),
                         .nope_dim = config.count("qk_nope_head_dim", kWidestHead),
                         .rope_dim = config.count_or_zero("qk_rope_head_dim", kWidestHead),
                         .value_dim = config.count("v_head_dim", kWidestHead),
                         .indexer = read_indexer(config, reuses_indexer),
                         .output_gate = config.flag("mla_use_output_gate")};
}

BlockShape read_compressed_attention(const Config& config, int ratio) {
  // Heavier compression leaves so few entries that all are read.
  constexpr int kIndexedRatio = 4;
  const CompressedAttention block{
      .heads = config.count("num_attention_heads", kMostHeads),
      .head_dim = config.count("head_dim", kWidestHead),
      .query_rank = config.count("q_lora_rank", kWidestHead),
      .output_rank = config.count("o_lora_rank", kWidestHead),
      .output_groups = config.count("o_groups", kMostHeads),
      .window = config.count("sliding_window", kLongestContext),
      .ratio = ratio,
      .indexer = ratio == kIndexedRatio ? read_indexer(config, false) : Indexer()};
  return checked(config, block, {{"output_groups", "o_groups"}});
}

BlockShape read_gated_delta(const Config& config) {
  const Recurrent block{.rule = Recurrent::Rule::gated_delta,
                        .heads = config.count("linear_num_value_heads", kMostHeads),
                        .head_dim = config.count("linear_value_head_dim", kWidestHead),
                        .groups = config.count("linear_num_key_heads", kMostHeads),
                        .state_dim = config.count("linear_key_head_dim", kWidestHead),
                        .conv_kernel = config.count("linear_conv_kernel_dim", kMostSmall)};
  return checked(config, block, {{"groups", "linear_num_key_heads"}});
}

BlockShape read_kimi_delta(const Config& config) {
  const bool nested = config.has("linear_attn_config");
  const Config sizes = nested ? config.child("linear_attn_config") : config;
  const int heads = sizes.count(nested ? "num_heads" : "linear_num_heads", kMostHeads);
  const int width = sizes.count(nested ? "head_dim" : "linear_head_dim", kWidestHead);
  return Recurrent{Recurrent::Rule::kimi_delta,
                   heads,
                   width,
                   heads,
                   width,
                   sizes.count(nested ? "short_conv_kernel_size" : "linear_conv_kernel_dim", kMostSmall),
                   width,
                   sizes.flag("use_full_rank_gate")};
}

BlockShape read_mamba(const Config& config) {
  const Recurrent block{.rule = Recurrent::Rule::mamba2,
                        .heads = config.count("mamba_num_heads", kMostHeads),
                        .head_dim = config.count("mamba_head_dim", kWidestHead),
                        .groups = config.count("n_groups", kMostHeads),
                        .state_dim = config.count("ssm_state_size", kWidestHead),
                        .conv_kernel = config.count("conv_kernel", kMostSmall)};
  return checked(config, block, {{"groups", "n_groups"}});
}

bool is_gated(const Config& config) {
  return config.text("mlp_hidden_act", "") != "relu2";
}

BlockShape read_dense(const Config& config) {
  std::string_view key = config.first_of({"intermediate_size_mlp", "dense_intermediate_size"});
  if (!config.has(key)) key = "intermediate_size";
  return DenseFfn{.width = config.count(key, kWidestFfn), .gated = is_gated(config)};
}

Routing read_routing(const Config& config, bool hashed) {
  const auto choice = [&](std::string_view key, const std::vector<std::string>& names) {
    const std::string name = config.text(key, names[0]);
    return with_origin(config.where(key), [&] { return find_name("value", name, names); });
  };
  const std::size_t method = choice("topk_method", {"greedy", "group_limited_greedy", "noaux_tc"});
  const bool grouped = method > 0;
  const int groups = grouped ? config.count_or("n_group", kMostExperts, 1) : 1;
  return {
      .score = static_cast<Routing::Score>(choice("scoring_func", {"softmax", "sigmoid", "sqrtsoftplus"})),
      .biased = !hashed && config.flag("use_routing_bias", method == 2),
      .normalised = config.flag("norm_topk_prob", true),
      .scale = config.number_or("routed_scaling_factor", 1000, 1),
      .groups = groups,
      .top_groups = grouped ? config.count_or("topk_group", kMostExperts, groups) : 1,
      .hashed = hashed,
      .scales_input = config.flag("apply_router_weight_on_input")};
}

BlockShape read_experts(const Config& config, bool hashed) {
  const auto top_key =
      config.first_of({"num_experts_per_tok", "top_k_experts", "experts_per_token", "num_experts_per_token"});
  const auto width_key =
      config.first_of({"moe_intermediate_size", "expert_intermediate_size", "intermediate_size"});
  const auto shared_key = config.first_of(
      {"moe_shared_expert_intermediate_size", "shared_expert_intermediate_size", "shared_intermediate_size"});
  const auto count_key = config.first_of({"num_local_experts", "n_routed_experts", "num_experts"});
  if (!config.has(count_key)) config.fail_missing("num_local_experts, n_routed_experts or num_experts");
  Experts block{.count = config.count(count_key, kMostExperts),
                .top_k = config.count(top_key, kMostExperts),
                .width = config.count(width_key, kWidestFfn),
                .gated = is_gated(config),
                .latent_dim = config.count_or_zero(
                    config.first_of({"moe_latent_size", "routed_expert_hidden_size"}), kWidestHidden),
                .routing = read_routing(config, hashed),
                .shared_gate = config.count_or_zero("shared_expert_intermediate_size", kWidestFfn) > 0,
                .beside_dense = config.flag("enable_moe_block")};
  block.shared_width =
      config.has(shared_key)
          ? config.count_or_zero(shared_key, kWidestFfn)
          : config.count_or_zero(config.first_of({"num_shared_experts", "n_shared_experts"}), kMostSmall) *
                block.width;
  return checked(config, block, {{"top_k", top_key}, {"groups", "n_group"}, {"top_groups", "topk_group"}});
}

// Reads models whose layers each hold a mixer and then a feed-forward. The draft layer is number `layers_`.
class LayerReader {
 public:
  LayerReader(const Config& config, const Family& family, int hidden)
      : config_(config),
        family_(family),
        hidden_(hidden),
        layers_(config.count("num_hidden_layers", kMostLayers)),
        layer_types_(
            types("layer_types", {"full_attention", "sliding_attention", "chunked_attention",
                                  "linear_attention", "deepseek_sparse_attention", "indexed_attention",
                                  "compressed_sparse_attention", "heavily_compressed_attention"})),
        indexer_types_(types("indexer_types", {"full", "shared"})),
        ffn_types_(types("mlp_layer_types", {"dense", "sparse", "moe", "hash_moe"})),
        ratios_(config.counts("compress_ratios", kLongestContext)),
        uses_rope_(config.counts("no_rope_layers", 1)),
        expert_layers_(config.counts("moe_layers", kMostLayers)),
        dense_layers_(config.counts("mlp_only_layers", kMostLayers)) {
    if (family.mixer == Family::Mixer::compressed_attention && layer_types_.empty())
      need_every_layer("compress_ratios", ratios_.size());
    if (!uses_rope_.empty()) need_every_layer("no_rope_layers", uses_rope_.size());
    if (config.count_or("index_topk_freq", kMostLayers, 1) > 1 || config.has("index_topk_pattern")) {
      need_every_layer("indexer_types", indexer_types_.size());
    }
  }

  int layers() const { return layers_; }

  void add_layer(std::vector<Block>& blocks, int layer) const {
    blocks.push_back({mixer(layer), layer});
    // The draft layer's feed-forward is the last layer's.
    const int like = std::min(layer, layers_ - 1);
    const bool both = family_.feed_forward == Family::FeedForward::both && config_.flag("enable_moe_block");
    const bool experts = family_.feed_forward == Family::FeedForward::experts && has_experts(like);
    if (both && !config_.has("expert_intermediate_size")) config_.need("moe_intermediate_size");
    if (!experts) blocks.push_back({read_dense(config_), layer});
    if (experts || both) {
      blocks.push_back({read_experts(config_, layer < config_.count_or_zero("num_hash_layers", kMostLayers) ||
                                                  (!ffn_types_.empty() && layer < layers_ &&
                                                   ffn_types_[layer] == "hash_moe")),
                        layer});
    }
  }

 private:
  void need_every_layer(std::string_view key, std::size_t entries) const {
    if (entries >= static_cast<std::size_t>(layers_)) return;
    config_.fail(key,
                 fmt::format("{} entries for num_hidden_layers = {}; give one for each", entries, layers_));
  }

  std::vector<std::string> types(std::string_view key, const std::vector<std::string>& known) const {
    std::vector<std::string> entries = config_.texts(key);
    if (!entries.empty()) need_every_layer(key, entries.size());
    for (std::string& entry : entries) {
      entry = known[with_origin(config_.where(key), [&] { return find_name("layer type", entry, known); })];
    }
    return entries;
  }

  std::string layer_type(int layer) const {
    if (config_.has("sparse_attention_freq") &&
        config_.counts("sparse_attention_freq", 1).at(std::min(layer, layers_ - 1)) == 1)
      return "indexed_attention";
    if (layer == layers_) return "full_attention";
    if (!layer_types_.empty()) return layer_types_[layer];
    if (config_.has("linear_attn_config")) {
      const auto listed = config_.child("linear_attn_config").counts("kda_layers", kMostLayers);
      return std::ranges::count(listed, layer + 1) > 0 ? "linear_attention" : "full_attention";
    }
    if (!uses_rope_.empty()) return uses_rope_[layer] == 1 ? "chunked_attention" : "full_attention";
    const auto interval_key = config_.first_of({"no_rope_layer_interval", "full_attention_interval"});
    if (config_.has(interval_key)) {
      const bool is_full = (layer + 1) % config_.count(interval_key, kMostLayers) == 0;
      return is_full ? "full_attention" : config_.text("other_layer_type");
    }
    const bool slides = config_.flag("use_sliding_window") && config_.has("sliding_window") &&
                        layer >= config_.count_or_zero("max_window_layers", kMostLayers);
    return slides ? "sliding_attention" : "full_attention";
  }

  BlockShape mixer(int layer) const {
    if (family_.mixer == Family::Mixer::latent_attention) {
      if (layer_type(layer) == "linear_attention") return read_kimi_delta(config_);
      const bool listed = layer < layers_ && !indexer_types_.empty();
      return read_latent_attention(config_, listed && indexer_types_[layer] == "shared");
    }
    if (family_.mixer == Family::Mixer::compressed_attention) {
      if (ratios_.empty()) {
        const std::string type = layer_type(layer);
        return read_compressed_attention(
            config_, config_.child("compress_rates").count_or_zero(type, kLongestContext));
      }
      return read_compressed_attention(config_, layer < std::ssize(ratios_) ? ratios_[layer] : 0);
    }
    const std::string type = layer_type(layer);
    if (type == "deepseek_sparse_attention") config_.fail("layer_types", "this model_type has no " + type);
    for (auto [name, own] : config_.children("per_layer_config")) {
      if (std::atoi(name.c_str()) != layer) continue;
      own.fall_back_on(config_);
      return read_attention(own, hidden_, type);
    }
    return type == "linear_attention" ? read_gated_delta(config_) : read_attention(config_, hidden_, type);
  }

  bool has_experts(int layer) const {
    if (!ffn_types_.empty()) return ffn_types_[layer] != "dense";
    if (config_.has_list("moe_layer_freq")) return config_.counts("moe_layer_freq", 1).at(layer) == 1;
    if (config_.has("moe_layers")) return std::ranges::count(expert_layers_, layer) > 0;
    const auto step_key = config_.first_of({"interleave_moe_layer_step", "decoder_sparse_step"});
    return layer >= config_.count_or_zero("first_k_dense_replace", kMostLayers) &&
           layer % config_.count_or("moe_layer_freq", kMostLayers, 1) == 0 &&
           (layer + 1) % config_.count_or(step_key, kMostLayers, 1) == 0 &&
           std::ranges::count(dense_layers_, layer) == 0;
  }

  const Config& config_;
  const Family& family_;
  int hidden_;
  int layers_;
  std::vector<std::string> layer_types_;
  std::vector<std::string> indexer_types_;
  std::vector<std::string> ffn_types_;
  std::vector<int> ratios_;
  std::vector<int> uses_rope_;  // despite its key, 1 marks the layers that have RoPE, and so chunks
  std::vector<int> expert_layers_;
  std::vector<int> dense_layers_;
};

// One block for each letter of hybrid_override_pattern, or each word of layers_block_type.
std::vector<Block> read_pattern(const Config& config, int hidden, const std::string& prefix) {
  const std::string letters_key = prefix + "hybrid_override_pattern";
  const std::string words_key = prefix + "layers_block_type";
  const std::string& key = config.has(words_key) ? words_key : letters_key;
  std::vector<std::string> kinds = config.texts(words_key);
  if (key == letters_key) {
    for (const char letter : config.text(key)) kinds.emplace_back(1, letter);
  }
  if (kinds.empty() || std::ssize(kinds) > kMostLayers) {
    config.fail(key, fmt::format("give 1 to {} layers", kMostLayers));
  }
  const auto read = [&](const std::string& kind) {
    if (kind == "M" || kind == "mamba" || kind == "linear_attention") return read_mamba(config);
    if (kind == "*" || kind == "attention" || kind == "full_attention")
      return read_attention(config, hidden, "full_attention");
    if (kind == "-" || kind == "mlp") return read_dense(config);
    if (kind == "E" || kind == "moe") {
      config.need("moe_shared_expert_intermediate_size");
      return read_experts(config, false);
    }
    config.fail(key, fmt::format("unknown layer {}; use M, *, - and E, or mamba, attention, mlp and moe",
                                 quote(kind)));
  };
  std::vector<Block> blocks;
  blocks.reserve(kinds.size());
  for (const std::string& kind : kinds) blocks.push_back({read(kind), static_cast<int>(blocks.size())});
  return blocks;
}

}  // namespace

void read_blocks(const Config& config, const Family& family, Model& model) {
  const auto draft_key =
      config.first_of({"num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules"});
  const bool has_draft = config.count_or_zero(draft_key, kMostSmall) > 0 && config.flag("use_mtp", true);
  if (family.mixer != Family::Mixer::pattern) {
    const LayerReader reader(config, family, model.hidden);
    for (int layer = 0; layer < reader.layers(); ++layer) reader.add_layer(model.blocks, layer);
    if (has_draft) reader.add_layer(model.draft_blocks, reader.layers());
    return;
  }
  model.blocks = read_pattern(config, model.hidden, "");
  if (config.count_or("num_hidden_layers", kMostLayers, model.layers()) != model.layers()) {
    config.fail("num_hidden_layers",
                fmt::format("the pattern lists {} layers; make them agree", model.layers()));
  }
  if (has_draft) model.draft_blocks = read_pattern(config, model.hidden, "mtp_");
  for (Block& block : model.draft_blocks) block.layer = model.layers();
}

}  // namespace racktwin
