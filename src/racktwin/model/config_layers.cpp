#include "racktwin/model/config_layers.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/model/config_keys.hpp"
#include "racktwin/model/config_layer_sizes.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin {
namespace {

using Plans = std::vector<LayerPlan>;

struct LayerWord {
  std::string_view word;
  MixerKind mixer;
  std::string_view feature = "every_model";
};

constexpr auto kLayerWords = std::to_array<LayerWord>({
    {"full_attention", MixerKind::full},
    {"attention", MixerKind::full},
    {"global", MixerKind::full},
    {"sliding_attention", MixerKind::sliding, "windows"},
    {"local", MixerKind::sliding, "windows"},
    {"chunked_attention", MixerKind::chunked, "chunks"},
    {"indexed_attention", MixerKind::indexed, "indexer"},
    {"deepseek_sparse_attention", MixerKind::indexed, "indexer"},
    {"qwen_sparse_attention", MixerKind::indexed, "indexer"},
    {"minimax_m3_sparse", MixerKind::indexed, "indexer"},
    {"compressed_sparse_attention", MixerKind::indexed, "compression"},
    {"heavily_compressed_attention", MixerKind::full, "compression"},
    {"linear_attention", MixerKind::recurrent},
    {"mamba", MixerKind::recurrent, "mamba"},
    {"conv", MixerKind::recurrent, "convolution"},
    {"hybrid", MixerKind::full, "relative_bias"},
    {"hybrid_sliding", MixerKind::sliding, "relative_bias"},
});

bool has_recurrent_keys(const Config& config) {
  return std::ranges::any_of(std::array{"gated_delta", "kimi_delta", "mamba", "convolution", "lightning"},
                             [&](const char* feature) { return has_feature(config, feature); });
}

std::vector<std::string> layer_words(const Config& config, std::string_view key, const Plans& layers) {
  need_every_layer(config, key, layers.size());
  return config.texts(key);
}

std::vector<int> layer_numbers(const Config& config, std::string_view key, const Plans& layers, int most) {
  need_every_layer(config, key, layers.size());
  return config.counts(key, most);
}

// Whether each layer is in a list that counts from `first`.
std::vector<bool> listed_layers(const Config& config, std::string_view key, int first = 0) {
  std::vector<int> numbers;
  if (config.has(key) && config.value(key).is_string()) {
    const std::string text = config.text(key);
    for (const std::string_view number : split(text, ','))
      numbers.push_back(with_origin(
          config.where(key), [&] { return static_cast<int>(parse_count(trim(number), 0, kMostLayers)); }));
  } else {
    numbers = config.counts(key, kMostLayers);
  }
  std::vector<bool> listed(kMostLayers + 1);
  for (const int number : numbers) {
    if (number < first) config.fail(key, fmt::format("count these layers from {}", first));
    listed[number - first] = true;
  }
  return listed;
}

MixerKind mixer_named(const Config& config, const std::string& word) {
  const auto* found = std::ranges::find(kLayerWords, word, &LayerWord::word);
  if (found == kLayerWords.end() || !has_feature(config, found->feature) ||
      (found->mixer == MixerKind::recurrent && !has_recurrent_keys(config))) {
    config.fail("layer_types", fmt::format("layers of the kind {} are not understood with these keys; "
                                           "describe the model in a TOML file (docs/models.md)",
                                           quote(word)));
  }
  return found->mixer;
}

// Where nothing lists the layers' kinds, and all are attention.
void plan_windows(const Config& config, Plans& layers) {
  const bool binds = config.is_on("sliding_window") && config.flag("use_sliding_window", true) &&
                     config.count("sliding_window", kLongestContext) <
                         config.count("max_position_embeddings", kLongestContext);
  if (!binds) return;
  const std::string rule = config.text("sliding_layers_rule", "");
  if (rule.empty())
    config.fail("sliding_window", "nothing says which layers have this window; add layer_types");
  const int first = rule == "late" ? config.count_or_zero("max_window_layers", kMostLayers) : 0;
  for (LayerPlan& layer : layers) layer.mixer = layer.number >= first ? MixerKind::sliding : MixerKind::full;
}

void plan_mixers(const Config& config, Plans& layers) {
  const auto choose = [&](auto is_marked, MixerKind marked, MixerKind other) {
    for (LayerPlan& layer : layers) layer.mixer = is_marked(layer.number) ? marked : other;
  };
  const auto by_flags = [&](std::string_view key, MixerKind marked, MixerKind other) {
    const std::vector<int> flags = layer_numbers(config, key, layers, 1);
    choose([&](int layer) { return flags[layer] == 1; }, marked, other);
  };
  const MixerKind other = has_recurrent_keys(config)      ? MixerKind::recurrent
                          : has_feature(config, "chunks") ? MixerKind::chunked
                                                          : MixerKind::sliding;
  if (config.is_on("layer_types")) {
    const std::vector<std::string> words = layer_words(config, "layer_types", layers);
    for (LayerPlan& layer : layers) layer.mixer = mixer_named(config, words[layer.number]);
  } else if (config.has("attn_type_list")) {
    by_flags("attn_type_list", MixerKind::full, MixerKind::recurrent);
  } else if (config.has("indexed_layer_flags")) {
    by_flags("indexed_layer_flags", MixerKind::indexed, MixerKind::full);
  } else if (config.has("sliding_layer_flags")) {
    by_flags("sliding_layer_flags", MixerKind::sliding, MixerKind::full);
  } else if (other == MixerKind::chunked && config.is_on("rope_layer_flags")) {
    by_flags("rope_layer_flags", MixerKind::chunked, MixerKind::full);
  } else if (other == MixerKind::recurrent && config.mentions("attn_layer_indices")) {
    const auto listed =
        listed_layers(config, "attn_layer_indices", config.count_or_zero("first_layer_number", 1));
    choose([&](int layer) { return listed[layer]; }, MixerKind::full, other);
  } else if (config.has("full_attention_interval") &&
             (other != MixerKind::sliding || config.is_on("sliding_window"))) {
    const int interval = config.count("full_attention_interval", kMostLayers);
    const int offset = config.has("attn_layer_offset")
                           ? config.count_or_zero("attn_layer_offset", interval - 1)
                           : interval - 1;
    choose([&](int layer) { return layer % interval == offset; }, MixerKind::full, other);
  } else if (config.flag("attention_free")) {
    for (LayerPlan& layer : layers) layer.mixer = MixerKind::recurrent;
  } else if (other == MixerKind::recurrent && !config.flag("mamba_beside_attention")) {
    config.fail_missing("layer_types");
  } else {
    plan_windows(config, layers);
  }
}

void plan_compression(const Config& config, Plans& layers) {
  // Heavier compression leaves so few entries that all are read.
  constexpr int kIndexedRatio = 4;
  if (config.is_on("layer_types")) {
    plan_mixers(config, layers);
    for (LayerPlan& layer : layers) {
      if (layer.mixer == MixerKind::sliding) continue;
      layer.ratio = config.count(
          layer.mixer == MixerKind::indexed ? "compress_rate_csa" : "compress_rate_hca", kLongestContext);
    }
    return;
  }
  const std::vector<int> ratios = layer_numbers(config, "compress_ratios", layers, kLongestContext);
  const bool shares = has_feature(config, "shared_entries");
  const auto compresses = listed_layers(config, "kv_source_layer_ids");
  const auto chooses = listed_layers(config, "index_source_layer_ids");
  for (LayerPlan& layer : layers) {
    layer.ratio = ratios[layer.number];
    if (layer.ratio == 0) continue;
    if (shares || layer.ratio == kIndexedRatio) layer.mixer = MixerKind::indexed;
    layer.shares_cache = shares && !compresses[layer.number];
    layer.reuses_choice = shares && !chooses[layer.number];
  }
}

void plan_sharing(const Config& config, Plans& layers) {
  const int count = static_cast<int>(layers.size());
  const int first_sharing = count - config.count_or_zero("num_kv_shared_layers", count - 1);
  const auto sees_image = listed_layers(config, "cross_attention_layers");
  for (LayerPlan& layer : layers) {
    layer.shares_cache |= layer.number >= first_sharing;
    layer.sees_image = sees_image[layer.number];
  }
  if (config.has("indexer_types") || config.count_or("index_topk_freq", kMostLayers, 1) > 1 ||
      config.has("index_topk_pattern")) {
    const std::vector<std::string> words = layer_words(config, "indexer_types", layers);
    const std::vector<std::string> known = {"full", "shared"};
    for (LayerPlan& layer : layers) {
      layer.reuses_choice = with_origin(config.where("indexer_types"), [&] {
                              return find_name("layer type", words[layer.number], known);
                            }) == 1;
    }
  }
  if (has_feature(config, "latent") && config.has("rope_layer_flags")) {
    const std::vector<int> flags = layer_numbers(config, "rope_layer_flags", layers, 1);
    for (LayerPlan& layer : layers) layer.has_rope = flags[layer.number] == 1;
  }
  if (config.has("kv_source_layers")) {
    const std::vector<int> sources = layer_numbers(config, "kv_source_layers", layers, kMostLayers);
    if (!std::ranges::equal(sources, layers, {}, {}, &LayerPlan::number))
      config.fail("kv_source_layers", "layers that share a latent cache are not modelled");
  }
}

void plan_tables(const Config& config, Plans& layers) {
  const std::vector<int> numbers = config.counts("engram_layer_ids", static_cast<int>(layers.size()) - 1);
  const std::vector<int> rows = config.counts("engram_num_embeddings", kLongestContext);
  if (rows.size() != numbers.size())
    config.fail("engram_num_embeddings", "give one for each of engram_layer_ids");
  for (std::size_t table = 0; table < rows.size(); ++table) layers[numbers[table]].table_rows = rows[table];
}

// Which layers have experts, where some do.
std::vector<bool> expert_layers(const Config& config, const Plans& layers) {
  if (config.has("moe_layers")) return listed_layers(config, "moe_layers");
  if (config.has_list("moe_layer_freq")) {
    const std::vector<int> flags = layer_numbers(config, "moe_layer_freq", layers, 1);
    return {flags.begin(), flags.end()};
  }
  const auto dense = listed_layers(config, "mlp_only_layers");
  const int first = config.count_or_zero("first_k_dense_replace", kMostLayers);
  const bool ends = config.has("moe_layer_end_index") && !config.equals("moe_layer_end_index", -1);
  const int last = ends ? config.count_or_zero("moe_layer_end_index", kMostLayers) : kMostLayers;
  const int period = config.count_or("moe_layer_freq", kMostLayers, 1);
  const int offset = config.count_or_zero("expert_layer_offset", period - 1);
  const int step = config.count_or("decoder_sparse_step", kMostLayers, 1);
  std::vector<bool> chosen;
  chosen.reserve(layers.size());
  for (int layer = 0; layer < std::ssize(layers); ++layer)
    chosen.push_back(layer >= first && layer <= last && layer % period == offset && (layer + 1) % step == 0 &&
                     !dense[layer]);
  return chosen;
}

void plan_feed_forwards(const Config& config, Plans& layers) {
  if (config.flag("attention_free")) return;
  for (LayerPlan& layer : layers) layer.feed_forward = FfnKind::dense;
  if (!has_feature(config, "experts") || !config.flag("enable_moe_block", true)) return;
  const bool is_lone = config.equals("num_experts", 1) && !has_feature(config, "shared_experts");
  if (is_lone || config.equals("num_experts", 0)) return;
  if (config.has("mlp_layer_types")) {
    const std::vector<std::string> words = layer_words(config, "mlp_layer_types", layers);
    const std::vector<std::string> known = {"dense", "sparse", "moe", "hash_moe"};
    constexpr std::array kKinds = {FfnKind::dense, FfnKind::experts, FfnKind::experts,
                                   FfnKind::hashed_experts};
    for (LayerPlan& layer : layers) {
      layer.feed_forward = kKinds[with_origin(config.where("mlp_layer_types"), [&] {
        return find_name("layer type", words[layer.number], known);
      })];
    }
    return;
  }
  const std::vector<bool> chosen = expert_layers(config, layers);
  const int hashed = config.count_or_zero("num_hash_layers", kMostLayers);
  for (LayerPlan& layer : layers) {
    if (chosen[layer.number])
      layer.feed_forward = layer.number < hashed ? FfnKind::hashed_experts : FfnKind::experts;
  }
}

// One block for each letter of one key, or each word of the other.
Plans plan_single_blocks(const Config& config, std::string_view letters_key, std::string_view words_key) {
  const std::string_view key = config.has(words_key) ? words_key : letters_key;
  std::vector<std::string> kinds = config.texts(words_key);
  if (key == letters_key) {
    for (const char letter : config.text(key).substr(0, kMostLayers + 1)) kinds.emplace_back(1, letter);
  }
  if (kinds.empty() || std::ssize(kinds) > kMostLayers)
    config.fail(key, fmt::format("give 1 to {} layers", kMostLayers));
  Plans layers;
  for (const std::string& kind : kinds) {
    LayerPlan layer{.number = static_cast<int>(layers.size())};
    if (kind == "M" || kind == "mamba" || kind == "linear_attention") layer.mixer = MixerKind::recurrent;
    if (kind == "*" || kind == "attention" || kind == "full_attention") layer.mixer = MixerKind::full;
    if (kind == "-" || kind == "mlp") layer.feed_forward = FfnKind::dense;
    if (kind == "E" || kind == "moe") layer.feed_forward = FfnKind::experts;
    if (layer.mixer == MixerKind::none && layer.feed_forward == FfnKind::none)
      config.fail(key, fmt::format("unknown layer {}; use M, *, - and E, or mamba, attention, mlp and moe",
                                   quote(kind)));
    if (layer.feed_forward == FfnKind::experts) {
      config.need("moe_intermediate_size");
      config.need("moe_shared_expert_intermediate_size");
    }
    layers.push_back(layer);
  }
  return layers;
}

}  // namespace

std::vector<LayerPlan> plan_layers(const Config& config) {
  if (has_feature(config, "single_blocks")) {
    Plans layers = plan_single_blocks(config, "hybrid_override_pattern", "layer_types");
    const int count = static_cast<int>(layers.size());
    if (config.count_or("num_hidden_layers", kMostLayers, count) != count)
      config.fail("num_hidden_layers", fmt::format("the pattern lists {} layers; make them agree", count));
    return layers;
  }
  Plans layers;
  const int count = config.count("num_hidden_layers", kMostLayers);
  for (int number = 0; number < count; ++number) layers.push_back({number, MixerKind::full});
  if (has_feature(config, "compression")) {
    plan_compression(config, layers);
  } else {
    plan_mixers(config, layers);
  }
  plan_feed_forwards(config, layers);
  plan_sharing(config, layers);
  plan_tables(config, layers);
  plan_sizes(config, layers);
  return layers;
}

std::vector<LayerPlan> plan_draft(const Config& config, const std::vector<LayerPlan>& layers) {
  const int stated = config.count_or_zero("num_nextn_predict_layers", kMostSmall);
  if (stated == 0 || !config.flag("use_mtp", true)) return {};
  const int number = static_cast<int>(layers.size());
  if (has_feature(config, "single_blocks")) {
    Plans draft = plan_single_blocks(config, "mtp_hybrid_override_pattern", "mtp_layers_block_type");
    for (LayerPlan& block : draft) block.number = number;
    return draft;
  }
  // It is the last layer, with attention over the whole context and nothing shared.
  const LayerPlan& last = layers.back();
  const bool is_indexed = last.mixer == MixerKind::indexed && !has_feature(config, "compression");
  LayerPlan layer{number, is_indexed ? MixerKind::indexed : MixerKind::full, last.feed_forward};
  layer.sizes = last.sizes;
  if (!config.is_on("dspark_block_size")) return {layer};
  layer.sizes["num_experts"] = config.count("dspark_n_routed_experts", kMostExperts);
  layer.sizes["num_experts_per_tok"] = config.count("dspark_num_experts_per_tok", kMostExperts);
  Plans draft;
  for (; layer.number < number + stated; ++layer.number) draft.push_back(layer);
  return draft;
}

}  // namespace racktwin
