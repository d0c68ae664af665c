#include "racktwin/model/config_layer_sizes.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/model/config_keys.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin {
namespace {

constexpr auto kLayerSizes = std::to_array<const char*>(
    {"num_attention_heads", "num_key_value_heads", "head_dim", "v_head_dim", "intermediate_size",
     "moe_intermediate_size", "num_experts", "num_experts_per_tok", "n_shared_experts", "sliding_window"});

void refuse_other_keys(const Config& object, std::span<const char* const> known) {
  for (const auto& [key, value] : object.object().get_ref<const Json::object_t&>()) {
    if (is_on(value) && std::ranges::find(known, key) == known.end()) refuse_key(object, quote(key));
  }
}

void copy_size(const Config& from, std::string_view key, const std::string& name, LayerPlan& layer) {
  if (from.has(key)) layer.sizes[name] = from.count(key, kLongestContext);
}

void size_by_kind(const Config& config, LayerPlan& layer) {
  if (layer.mixer == MixerKind::sliding) {
    if (config.has("swa_kv_heads_factor"))
      layer.sizes["num_key_value_heads"] =
          config.count("swa_kv_heads_factor", kMostSmall) * config.count("num_key_value_heads", kMostHeads);
    for (const std::string key : {"num_attention_heads", "num_key_value_heads", "head_dim", "v_head_dim"})
      copy_size(config, "swa_" + key, key, layer);
  } else if (!config.mentions("per_layer_config")) {
    copy_size(config, "global_head_dim", "head_dim", layer);
    if (config.flag("attention_k_eq_v"))
      copy_size(config, "num_global_key_value_heads", "num_key_value_heads", layer);
  }
}

// Bercovich et al., Puzzle (2024).
void size_searched_layer(const Config& config, const Config& block, LayerPlan& layer) {
  refuse_other_keys(block, std::array{"attention", "ffn"});
  const Config attention = block.child("attention");
  refuse_other_keys(attention, std::array{"no_op", "replace_with_linear", "n_heads_in_group",
                                          "num_key_value_heads", "window_length"});
  if (attention.flag("no_op") || attention.flag("replace_with_linear")) {
    layer.mixer = attention.flag("no_op") ? MixerKind::none : MixerKind::linear;
  } else if (attention.has("num_key_value_heads")) {
    copy_size(attention, "num_key_value_heads", "num_key_value_heads", layer);
  } else {
    const int heads = config.count("num_attention_heads", kMostHeads);
    const int group = attention.count("n_heads_in_group", heads);
    if (heads % group != 0)
      attention.fail("n_heads_in_group", fmt::format("give a divisor of the {} heads", heads));
    layer.sizes["num_key_value_heads"] = heads / group;
  }
  if (layer.mixer == MixerKind::full && attention.has("window_length")) {
    layer.mixer = MixerKind::sliding;
    copy_size(attention, "window_length", "sliding_window", layer);
  }

  const Config ffn = block.child("ffn");
  refuse_other_keys(ffn, std::array{"no_op", "replace_with_linear", "ffn_mult", "intermediate_size"});
  if (ffn.flag("no_op") || ffn.flag("replace_with_linear")) {
    layer.feed_forward = ffn.flag("no_op") ? FfnKind::none : FfnKind::linear;
  } else if (ffn.has("intermediate_size")) {
    copy_size(ffn, "intermediate_size", "intermediate_size", layer);
  } else {
    // The multiple is that of an FFN with two matrices.
    constexpr int kRounding = 256;
    ffn.need("ffn_mult");
    const auto width = static_cast<int>(2 * ffn.number_or("ffn_mult", 1000, 0) *
                                        config.count("hidden_size", kWidestHidden) / 3);
    layer.sizes["intermediate_size"] = (width + kRounding - 1) / kRounding * kRounding;
  }
}

}  // namespace

void plan_sizes(const Config& config, std::vector<LayerPlan>& layers) {
  for (LayerPlan& layer : layers) size_by_kind(config, layer);
  for (const char* key : kLayerSizes) {
    if (!config.has_list(key)) continue;
    need_every_layer(config, key, layers.size());
    const std::vector<int> sizes = config.counts(key, kLongestContext);
    for (LayerPlan& layer : layers) layer.sizes[key] = sizes[layer.number];
  }
  for (const auto& [name, own] : config.children("per_layer_config")) {
    refuse_other_keys(own, kLayerSizes);
    const auto number =
        with_origin(own.origin(), [&, &text = name] { return parse_count(text, 0, std::ssize(layers) - 1); });
    for (const char* key : kLayerSizes) copy_size(own, key, key, layers[number]);
  }
  if (!config.has("block_configs")) return;
  need_every_layer(config, "block_configs", layers.size());
  for (LayerPlan& layer : layers) {
    const Config block(config.value("block_configs")[layer.number],
                       fmt::format("{}[{}]", config.where("block_configs"), layer.number));
    size_searched_layer(config, block, layer);
  }
}

void need_every_layer(const Config& config, std::string_view list_key, std::size_t layers) {
  const std::size_t entries = config.value(list_key).size();
  if (!config.has_list(list_key)) config.fail(list_key, "give a list, with an entry for each layer");
  if (entries < layers)
    config.fail(list_key, fmt::format("{} entries for {} layers; give one for each", entries, layers));
}

}  // namespace racktwin
