#include "racktwin/model/config_mixers.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "racktwin/model/config_keys.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin {
namespace {

int split_hidden(const Config& config, int hidden) {
  const int heads = config.count("num_attention_heads", kMostHeads);
  const bool splits = hidden % heads == 0 || (config.flag("rounds_head_dim") && hidden > heads);
  if (!splits || hidden / heads > kWidestHead)
    config.fail("num_attention_heads",
                "hidden_size does not split into this many heads; mend it or add head_dim");
  return hidden / heads;
}

int read_head_dim(const Config& config, int hidden) {
  return config.has("head_dim") ? config.count("head_dim", kWidestHead) : split_hidden(config, hidden);
}

int read_kv_heads(const Config& config, int heads) {
  if (config.flag("multi_query") && !config.flag("new_decoder_architecture"))
    return config.count_or("multi_query_group_num", kMostHeads, 1);
  return config.count_or("num_key_value_heads", kMostHeads, heads);
}

Indexer read_indexer(const Config& config, const LayerPlan& layer) {
  const int block = config.count_or("index_block_size", kWidestHead, 1);
  return {.heads = config.count("index_n_heads", kMostHeads),
          .head_dim = config.count("index_head_dim", kWidestHead),
          .top_k = has_feature(config, "block_indexer")
                       ? block * config.count("index_topk_blocks", kWidestHead)
                       : config.count("index_topk", kLongestContext),
          .reused = layer.reuses_choice,
          .pool = config.count_or("index_kpool", kWidestHead, 1),
          .block = block};
}

void read_output_gate(const Config& config, Attention& block) {
  if (config.has("attn_output_gate") && config.value("attn_output_gate").is_string()) {
    const std::vector<std::string> kinds = {"per-head", "per-element"};
    const std::string kind = config.text("attn_output_gate");
    block.output_gate = true;
    block.gates_whole_heads =
        with_origin(config.where("attn_output_gate"), [&] { return find_name("value", kind, kinds); }) == 0;
    return;
  }
  block.output_gate = config.flag("attn_output_gate");
  block.gates_whole_heads = block.output_gate && config.flag("gates_whole_heads");
}

Attention read_attention(const Config& config, const LayerPlan& layer, int hidden) {
  const std::string norm = config.text("qk_norm_type", "");
  Attention block{
      .heads = config.count("num_attention_heads", kMostHeads),
      .head_dim = read_head_dim(config, hidden),
      .shared_kv = layer.mixer == MixerKind::full && config.flag("attention_k_eq_v"),
      .qk_norm = config.flag("use_qk_norm") || (layer.sees_image && config.has("cross_attention_layers")),
      .sinks = config.flag(layer.mixer == MixerKind::sliding
                               ? config.first_of({"sliding_attention_sinks", "attention_sinks"})
                               : "attention_sinks"),
      .value_dim = config.count_or_zero("v_head_dim", kWidestHead)};
  block.kv_heads = read_kv_heads(config, block.heads);
  block.norm_spans_heads = block.qk_norm && (norm == "per_layer" || norm == "olmo");
  if (block.value_dim == block.head_dim) block.value_dim = 0;
  if (layer.shares_cache) block.keys = Attention::Keys::earlier_layer;
  if (layer.sees_image) block.keys = Attention::Keys::image;
  read_output_gate(config, block);
  if (layer.mixer == MixerKind::sliding) block.window = config.count("sliding_window", kLongestContext);
  if (layer.mixer == MixerKind::chunked) {
    // Null turns chunks off.
    block.window = config.count_or("attention_chunk_size", kLongestContext, 0);
    block.chunked = block.window > 0;
  }
  if (layer.mixer == MixerKind::indexed) block.indexer = read_indexer(config, layer);
  refuse_flaw(config, block, {{"kv_heads", "num_key_value_heads"}});
  return block;
}

LatentAttention read_latent_attention(const Config& config, const LayerPlan& layer, int hidden) {
  if (layer.mixer == MixerKind::sliding)
    config.fail("sliding_window", "latent attention with a window is not modelled");
  if (layer.shares_cache)
    config.fail("num_kv_shared_layers", "layers that share a latent cache are not modelled");
  for (const char* key : {"q_lora_rank", "qk_rope_head_dim"}) {
    if (!config.mentions(key)) config.fail_missing(key);
  }
  const int rope = config.count_or_zero("qk_rope_head_dim", kWidestHead);
  return {.heads = config.count("num_attention_heads", kMostHeads),
          .query_rank = config.count_or_zero("q_lora_rank", kWidestHead),
          .kv_rank = config.count("kv_lora_rank", kWidestHead),
          .nope_dim = config.count("qk_nope_head_dim", kWidestHead) + (layer.has_rope ? 0 : rope),
          .rope_dim = layer.has_rope ? rope : 0,
          .value_dim = config.flag("values_split_hidden") && !config.has("v_head_dim")
                           ? split_hidden(config, hidden)
                           : config.count("v_head_dim", kWidestHead),
          .indexer = has_feature(config, "indexer") ? read_indexer(config, layer) : Indexer(),
          .output_gate = config.flag("attn_output_gate")};
}

CompressedAttention read_compressed_attention(const Config& config, const LayerPlan& layer) {
  CompressedAttention block{.heads = config.count("num_attention_heads", kMostHeads),
                            .head_dim = config.count("head_dim", kWidestHead),
                            .query_rank = config.count("q_lora_rank", kWidestHead),
                            .output_rank = config.count("o_lora_rank", kWidestHead),
                            .output_groups = config.count("o_groups", kMostHeads),
                            .window = config.count("sliding_window", kLongestContext),
                            .ratio = layer.ratio,
                            .shares_entries = layer.shares_cache,
                            .overlapping = !has_feature(config, "shared_entries")};
  if (layer.mixer == MixerKind::indexed) block.indexer = read_indexer(config, layer);
  block.indexer.shares_keys = block.indexer.runs() && block.shares_entries;
  if (block.indexer.runs() && config.has("candidate_source_layer_id") &&
      layer.number > config.count_or_zero("candidate_source_layer_id", kMostLayers)) {
    block.indexer.candidates =
        config.count("candidate_topk_blocks", kWidestFfn) * config.count("candidate_block_size", kMostSmall);
  }
  refuse_flaw(config, block, {{"output_groups", "o_groups"}});
  return block;
}

// Channels that act alone, cut into heads so that they can be sharded.
Recurrent channels_as_heads(const Config& config, Recurrent::Rule rule, int channels) {
  const int head_dim = std::gcd(channels, 64);
  if (channels / head_dim > kMostHeads)
    config.fail("hidden_size", fmt::format("this gives {} channels; check it", channels));
  return {.rule = rule, .heads = channels / head_dim, .head_dim = head_dim, .groups = 1};
}

Recurrent read_mamba(const Config& config, int hidden) {
  const auto is_stated = [&](std::string_view key) { return config.has(key) && config.value(key) != "auto"; };
  const auto width = [&] {
    return config.has("mamba_d_ssm") ? config.count("mamba_d_ssm", kWidestFfn)
                                     : config.count("mamba_expand", kMostSmall) * hidden;
  };
  Recurrent block;
  if (config.flag("first_mamba")) {
    constexpr int kWidthPerRank = 16;  // Gu and Dao, Mamba (2023)
    block = channels_as_heads(config, Recurrent::Rule::mamba, width());
    block.gate_rank = is_stated("mamba_dt_rank") ? config.count("mamba_dt_rank", kWidestHead)
                                                 : (hidden + kWidthPerRank - 1) / kWidthPerRank;
  } else {
    block.heads = config.count("mamba_num_heads", kMostHeads);
    block.head_dim =
        is_stated("mamba_head_dim") ? config.count("mamba_head_dim", kWidestHead) : width() / block.heads;
    if (block.head_dim < 1 || block.head_dim > kWidestHead) config.fail_missing("mamba_head_dim");
    block.groups = config.count("n_groups", kMostHeads);
    refuse_flaw(config, block, {{"groups", "n_groups"}});
  }
  block.state_dim = config.count("ssm_state_size", kWidestHead);
  return block;
}

Recurrent read_gated_delta(const Config& config) {
  const Recurrent block{.rule = Recurrent::Rule::gated_delta,
                        .heads = config.count("linear_num_value_heads", kMostHeads),
                        .head_dim = config.count("linear_value_head_dim", kWidestHead),
                        .groups = config.count("linear_num_key_heads", kMostHeads),
                        .state_dim = config.count("linear_key_head_dim", kWidestHead)};
  refuse_flaw(config, block, {{"groups", "linear_num_key_heads"}});
  return block;
}

Recurrent with_square_states(Recurrent::Rule rule, int heads, int head_dim) {
  return {.rule = rule, .heads = heads, .head_dim = head_dim, .groups = heads, .state_dim = head_dim};
}

Recurrent read_kimi_delta(const Config& config, int hidden) {
  Recurrent block =
      with_square_states(Recurrent::Rule::kimi_delta, config.count("linear_num_heads", kMostHeads),
                         config.count("linear_head_dim", kWidestHead));
  // Two matrices of this rank have the weights of a full one.
  const int full_rank = static_cast<int>(
      std::clamp(1.0 * hidden * block.width() / (hidden + block.width()), 1.0, 1.0 * kWidestHead));
  block.gate_rank = config.flag("full_rank_decay") ? full_rank : block.head_dim;
  block.full_rank_gate = config.flag("use_full_rank_gate");
  return block;
}

Recurrent read_rule(const Config& config, int hidden) {
  if (has_feature(config, "gated_delta")) return read_gated_delta(config);
  if (has_feature(config, "kimi_delta")) return read_kimi_delta(config, hidden);
  if (has_feature(config, "mamba")) return read_mamba(config, hidden);
  if (has_feature(config, "convolution"))
    return channels_as_heads(config, Recurrent::Rule::convolution, hidden);
  if (!has_feature(config, "lightning")) refuse_key(config, "attn_type_list");
  return with_square_states(Recurrent::Rule::gated_delta, config.count("num_attention_heads", kMostHeads),
                            read_head_dim(config, hidden));
}

}  // namespace

BlockShape read_attention_block(const Config& config, const LayerPlan& layer, int hidden) {
  if (has_feature(config, "compression")) return read_compressed_attention(config, layer);
  if (has_feature(config, "latent") && config.flag("use_mla", true))
    return read_latent_attention(config, layer, hidden);
  return read_attention(config, layer, hidden);
}

Recurrent read_recurrent_block(const Config& config, int hidden) {
  Recurrent block = read_rule(config, hidden);
  block.conv_kernel = config.count("conv_kernel", kMostSmall);
  return block;
}

void refuse_flaw(const Config& config, const BlockShape& shape,
                 const std::map<std::string_view, std::string_view>& keys) {
  if (const auto flaw = flaw_in(shape)) config.fail(keys.at(flaw->field), flaw->message);
}

}  // namespace racktwin
