#include "racktwin/model/config_blocks.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/model/config_keys.hpp"
#include "racktwin/model/config_layers.hpp"
#include "racktwin/model/config_mixers.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin {
namespace {

// Liquid's checkpoints state the width of an FFN with two matrices.
int adjusted_width(const Config& config, int width) {
  width = 2 * width / 3;
  if (!config.has("block_ffn_dim_multiplier")) return width;
  const int multiple = config.count("block_multiple_of", kWidestFfn);
  width = static_cast<int>(config.number_or("block_ffn_dim_multiplier", kMostSmall, 1) * width);
  return (width + multiple - 1) / multiple * multiple;
}

DenseFfn read_dense(const Config& config, const LayerPlan& layer, int hidden) {
  const std::string_view key =
      config.has("dense_intermediate_size") ? "dense_intermediate_size" : "intermediate_size";
  int width = config.has(key) || !config.has("ffn_ratio") ? config.count(key, kWidestFfn)
                                                          : config.count("ffn_ratio", kMostSmall) * hidden;
  if (config.flag("width_counts_gate")) width /= 2;
  if (config.flag("block_auto_adjust_ff_dim")) width = adjusted_width(config, width);
  if (layer.shares_cache && config.flag("use_double_wide_mlp")) width *= 2;
  if (width < 1 || width > kWidestFfn)
    config.fail(key, fmt::format("this gives a width of {}; check it", width));
  return {.width = width, .gated = config.flag("mlp_gated", true)};
}

Routing read_routing(const Config& config, bool hashed) {
  const auto choice = [&](std::string_view key, const std::vector<std::string>& names) {
    const std::string name = config.text(key, names[0]);
    return with_origin(config.where(key), [&] { return find_name("value", name, names); });
  };
  const std::size_t method = choice("topk_method", {"greedy", "group_limited_greedy", "noaux_tc"});
  const bool grouped = config.is_on("n_group") && (method > 0 || !config.has("topk_method"));
  const int groups = grouped ? config.count("n_group", kMostExperts) : 1;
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

int read_shared_width(const Config& config, int expert_width) {
  constexpr std::string_view kKey = "moe_shared_expert_intermediate_size";
  const int count = config.count_or_zero("n_shared_experts", kMostSmall);
  if (!config.has(kKey)) return count * expert_width;
  const int width = config.count_or_zero(kKey, kWidestFfn);
  if (config.has("n_shared_experts") && count != 1 && count * expert_width != width)
    config.fail(
        kKey,
        "this may be the width of one shared expert or of all; give their whole width, and count them as 1");
  return width;
}

Experts read_experts(const Config& config, bool hashed) {
  const auto width_key = config.first_of({"moe_intermediate_size", "intermediate_size"});
  const bool beside_dense = config.flag("enable_moe_block");
  if (beside_dense) config.need("moe_intermediate_size");
  Experts block{.count = config.count("num_experts", kMostExperts),
                .top_k = config.count("num_experts_per_tok", kMostExperts),
                .width = config.count(width_key, kWidestFfn),
                .gated = config.flag("mlp_gated", true),
                .latent_dim = config.count_or_zero("moe_latent_size", kWidestHidden),
                .routing = read_routing(config, hashed),
                .beside_dense = beside_dense};
  block.shared_width = read_shared_width(config, block.width);
  block.shared_gate = block.shared_width > 0 && config.flag("shared_expert_gate");
  // Experts that do nothing take their share of each token's choices.
  const double choices = block.count + config.count_or_zero("zero_expert_num", kMostExperts);
  block.top_k = std::max(1, static_cast<int>(std::lround(block.top_k * (block.count / choices))));
  refuse_flaw(config, block,
              {{"top_k", "num_experts_per_tok"}, {"groups", "n_group"}, {"top_groups", "topk_group"}});
  return block;
}

Lookup read_ngram_table(const Config& config, int rows, int streams) {
  const int ngram = config.count("engram_max_ngram_size", kMostSmall);
  if (ngram < 2) config.fail("engram_max_ngram_size", "give 2 or more");
  return {.rows = rows,
          .width = config.count("engram_head_dim", kWidestHead),
          .reads = (ngram - 1) * config.count("engram_n_heads", kMostSmall),
          .ngram = ngram,
          .keys = streams};
}

// As many weights and operations as one square matrix.
DenseFfn square_matrix(Model& model) {
  add_once(model.assumptions,
           "a block that was replaced by one matrix is priced as an FFN with as many weights");
  return {.width = (model.hidden + 1) / 2, .gated = false};
}

std::vector<BlockShape> read_layer(const Config& config, const LayerPlan& layer, Model& model) {
  const int hidden = model.hidden;
  std::vector<BlockShape> shapes;
  if (layer.table_rows > 0)
    shapes.emplace_back(read_ngram_table(config, layer.table_rows, model.residual_streams));
  if (config.flag("mamba_beside_attention")) shapes.emplace_back(read_recurrent_block(config, hidden));
  if (layer.mixer == MixerKind::linear) {
    shapes.emplace_back(square_matrix(model));
  } else if (layer.mixer == MixerKind::recurrent) {
    shapes.emplace_back(read_recurrent_block(config, hidden));
  } else if (layer.mixer != MixerKind::none) {
    shapes.push_back(read_attention_block(config, layer, hidden));
  }
  if (config.flag("cross_attention_in_every_layer")) {
    shapes.push_back(read_attention_block(config, {.mixer = MixerKind::full, .sees_image = true}, hidden));
  }

  const bool has_experts =
      layer.feed_forward == FfnKind::experts || layer.feed_forward == FfnKind::hashed_experts;
  if (layer.feed_forward == FfnKind::linear) shapes.emplace_back(square_matrix(model));
  if (layer.feed_forward == FfnKind::dense || (has_experts && config.flag("enable_moe_block")))
    shapes.emplace_back(read_dense(config, layer, hidden));
  if (has_experts) shapes.emplace_back(read_experts(config, layer.feed_forward == FfnKind::hashed_experts));
  if (config.flag("two_attentions_in_layer")) {
    shapes.push_back(read_attention_block(config, layer, hidden));
    shapes.emplace_back(read_dense(config, layer, hidden));
  }
  if (config.is_on("hidden_size_per_layer_input")) {
    shapes.emplace_back(Lookup{.rows = config.count("vocab_size_per_layer_input", kLargestVocabulary),
                               .width = config.count("hidden_size_per_layer_input", kWidestHead)});
  }
  return shapes;
}

std::vector<Block> read_layers(const Config& config, const std::vector<LayerPlan>& layers, Model& model) {
  std::vector<Block> blocks;
  for (const LayerPlan& layer : layers) {
    const Json sizes = layer.sizes;
    for (const BlockShape& shape : read_layer(config.under(sizes), layer, model))
      blocks.push_back({shape, layer.number});
  }
  return blocks;
}

}  // namespace

void read_blocks(const Config& config, Model& model) {
  const std::vector<LayerPlan> layers = plan_layers(config);
  model.blocks = read_layers(config, layers, model);
  if (model.blocks.empty()) config.fail("block_configs", "every block is left out; keep one");
  model.draft_blocks = read_layers(config, plan_draft(config, layers), model);
  model.drafts_at_once = !model.draft_blocks.empty() && config.is_on("dspark_block_size");
}

}  // namespace racktwin
