#include "racktwin/emulator/conventions.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/emulator/computable.hpp"
#include "racktwin/emulator/family_options.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/limits.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/tower.hpp"

namespace racktwin::emulator {
namespace {

constexpr double kLargestFactor = 1e9;

// `refuse` takes the cause, and throws.
template <typename Refuse>
Nonlinearity nonlinearity_named(std::string_view name, const Refuse& refuse) {
  using Kind = Nonlinearity::Kind;
  static constexpr auto kKnown = std::to_array<std::pair<std::string_view, Nonlinearity>>({
      {"silu", {}},
      {"swish", {}},
      {"quick_gelu", {.slope = 1.702F}},
      {"gelu", {Kind::gelu}},
      {"gelu_new", {Kind::gelu_tanh}},
      {"gelu_pytorch_tanh", {Kind::gelu_tanh}},
      {"relu2", {Kind::relu_squared}},
  });
  std::vector<std::string> names;
  for (const auto& [known, nonlinearity] : kKnown) {
    if (known == name) return nonlinearity;
    names.emplace_back(known);
  }
  refuse(fmt::format("the emulator does not compute {}; it computes {}", quote(name), join(names, ", ")));
  return {};
}

Nonlinearity read_nonlinearity(const FamilyOptions& options) {
  Nonlinearity found = nonlinearity_named(
      options.text("activation"), [&](const std::string& cause) { options.fail("activation", cause); });
  found.slope *= static_cast<float>(options.number("activation_slope", 0, kLargestFactor));
  found.limit = static_cast<float>(options.number("activation_limit", 0, kLargestFactor));
  found.shift = static_cast<float>(options.number("activation_shift", 0, 1));
  return found;
}

bool rotates(const FamilyOptions& options, int layer) {
  const std::string key = options.text("rotated_layers");
  if (key == "all" || key == "none") return key == "all";
  const auto list = options.json().find(key);
  if (list != options.json().end() && list->is_array() && layer < std::ssize(*list))
    return (*list)[layer] != 0;
  const auto interval = static_cast<int>(options.number("unrotated_interval", 0, kMostLayers));
  if (interval == 0) options.config().fail(key, "give a list with an entry for each layer");
  return (layer + 1) % interval != 0;
}

BlockConventions read_attention(const FamilyOptions& options, const Block& block, Conventions& all) {
  BlockConventions own;
  const bool is_rotated = rotates(options, block.layer);
  if (is_rotated) own.rotation = read_rotation(options, block.shape, all.softmax_factor);
  const Indexer indexer = indexer_of(block.shape);
  if (indexer.runs() && indexer.head_dim < own.rotation.width())
    options.config().fail("index_head_dim", "it is less than the width that is rotated; raise it");
  if (!is_rotated && options.flag("tunes_temperature"))
    own.temperature = static_cast<float>(options.number("temperature", 0, kLargestFactor));
  if (const std::string bare = options.text("bare_norm_layers"); bare != "none") {
    const bool is_normed = options.flag("bare_norms") && (is_rotated || bare == "all");
    own.head_norm = is_normed ? BlockConventions::HeadNorm::bare : BlockConventions::HeadNorm::none;
  }
  return own;
}

// Python writes an infinite bound in several ways, so only a finite one is looked for.
void refuse_bounded_steps(const FamilyOptions& options) {
  for (const char* key : {"time_step_limit", "mamba_dt_limit"}) {
    if (!options.config().has(key)) continue;
    const Json& limits = options.json()[key];
    if (!limits.is_array() || limits.size() != 2 || limits[0] != 0 ||
        (limits[1].is_number() && limits[1] < kLargestFactor))
      options.config().fail(key, "the emulator computes steps from 0 to infinity only");
  }
}

// The model's reader knows neither every spelling of these, nor each family's value where config.json has
// none.
void check_routing(const FamilyOptions& options, const Routing& routing) {
  const auto require = [&](std::string_view name, bool agrees) {
    if (agrees) return;
    options.config().fail(options.texts(name).size() > 1 ? options.texts(name).front() : std::string(name),
                          "the model was read with another value than this family computes with; state it in "
                          "config.json, as transformers saves it");
  };
  require("routing_scale", routing.scale == options.number("routing_scale", 0, kLargestFactor));
  require("normalises_routing", routing.normalised == options.flag("normalises_routing"));
  require("routing_groups", routing.groups == options.number("routing_groups", 1, kMostExperts));
  require("top_groups",
          routing.groups == 1 || routing.top_groups == options.number("top_groups", 1, kMostExperts));
}

Conventions read_shared(const FamilyOptions& options, int hidden) {
  const auto epsilon = [&](std::string_view name) {
    const double own = options.number(name, 0, 1);
    return static_cast<float>(own > 0 ? own : options.number("norm_epsilon", 1e-30, 1));
  };
  const auto factor = [&](std::string_view name, double least = 0) {
    return static_cast<float>(options.number(name, least, kLargestFactor));
  };
  const float root = std::sqrt(static_cast<float>(hidden));
  return {.family = options.family(),
          .blocks = {},
          .biased = options.biased_roles(),
          .norm_epsilon = epsilon("norm_epsilon"),
          .attention_norm_epsilon = epsilon("attention_norm_epsilon"),
          .index_norm_epsilon = epsilon("index_norm_epsilon"),
          .output_norm_epsilon = epsilon("output_norm_epsilon"),
          .softmax_factor = factor("softmax_factor", 1 / kLargestFactor),
          .scales_by_head_width = options.flag("scales_by_head_width"),
          .norms_values = options.flag("norms_values"),
          .temperature_span = factor("temperature_span", 1),
          .index_interleaved = options.flag("index_interleaved"),
          .local_runs = static_cast<int>(factor("local_runs")),
          .decay_floor = static_cast<float>(options.number("decay_floor", -kLargestFactor, 0)),
          .stream_epsilon = factor("stream_epsilon"),
          .sinkhorn_rounds = static_cast<int>(options.number("sinkhorn_rounds", 1, 1000)),
          .averages_streams = options.flag("averages_streams"),
          .embedding_factor = options.flag("scales_by_hidden_width") ? root : 1,
          .norms_embedding = options.flag("norms_embedding"),
          .router_factor = options.flag("scales_by_hidden_width") ? 1 / root : 1,
          .logit_factor = factor("logit_factor"),
          .logit_cap = factor("logit_cap")};
}

std::vector<int> tokens_in(const Json& file, const std::string& path,
                           std::initializer_list<const char*> keys) {
  const Config config(file, path);
  std::vector<int> ids;
  for (const char* key : keys) {
    if (!config.has(key)) continue;
    if (file[key].is_array()) return config.counts(key, kLargestVocabulary);
    ids.push_back(config.count_or_zero(key, kLargestVocabulary));
  }
  return ids;
}

// Of the layers' results, counted from the embedding's.
int feature_layers(const Json& file, const Config& config, int layers) {
  constexpr const char* kKey = "vision_feature_layer";
  const Json chosen = config.has(kKey) ? file[kKey] : Json(-2);
  if (!chosen.is_number_integer() || chosen > layers || chosen < -layers - 1)
    config.fail(kKey, fmt::format("the emulator takes one layer's features; give a number up to {}", layers));
  return chosen < 0 ? layers + 1 + chosen.get<int>() : chosen.get<int>();
}

}  // namespace

Conventions read_conventions(const std::string& folder, const Model& model) {
  const std::string path = folder + "/config.json";
  const Json file = read_json_file(path);
  const FamilyOptions options(file, path);
  require_computable(model);
  refuse_bounded_steps(options);
  for (const std::string& key : options.texts("stated_keys")) {
    if (!options.config().mentions(key)) options.config().fail_missing(key);
  }
  Conventions conventions = read_shared(options, model.hidden);
  if (conventions.decay_floor < 0 && options.config().mentions("linear_lower_bound"))
    options.config().need("linear_lower_bound");
  const Nonlinearity nonlinearity = read_nonlinearity(options);
  for (const Block& block : model.blocks) {
    if (const auto* experts = std::get_if<Experts>(&block.shape)) check_routing(options, experts->routing);
    if (std::holds_alternative<Lookup>(block.shape))
      throw InputError("{}: the emulator does not read checkpoints with look-up tables", path);
    conventions.blocks.push_back(attends(block.shape) ? read_attention(options, block, conventions)
                                                      : BlockConventions{.nonlinearity = nonlinearity});
  }
  conventions.placeholders = tokens_in(
      file, path,
      {"image_token_id", "image_token_index", "video_token_id", "video_token_index", "audio_token_id"});
  std::vector<int>& ends = conventions.end_tokens;
  if (const std::string generation = folder + "/generation_config.json"; is_file(generation))
    ends = tokens_in(read_json_file(generation), generation, {"eos_token_id"});
  if (ends.empty()) ends = tokens_in(file, path, {"eos_token_id"});
  if (ends.empty()) ends = tokens_in(options.json(), path, {"eos_token_id"});
  return conventions;
}

void add_tower(const std::string& folder, Model& model, Conventions& conventions) {
  const std::string path = folder + "/config.json";
  const Json file = read_json_file(path);
  const Config config(file, path);
  if (config.text("model_type") != "llava" || !config.has_child("vision_config") || !model.vision)
    throw InputError("--pixel-values: the emulator computes only LLaVA's CLIP tower, and {} has none",
                     model.name);
  const Config vision = config.child("vision_config");
  if (vision.text("model_type", "clip_vision_model") != "clip_vision_model")
    vision.fail("model_type", "the emulator computes only clip_vision_model");
  if (vision.count_or("num_channels", kMostSmall, 3) != 3) vision.fail("num_channels", "give 3");
  const auto activation = [](const Config& from, const char* key, const char* usual) {
    const auto refuse = [&](const std::string& cause) { from.fail(key, cause); };
    return BlockConventions{.nonlinearity = nonlinearity_named(from.text(key, usual), refuse)};
  };

  Tower tower = *model.vision;
  const int used = feature_layers(file, config, vision.count_or("num_hidden_layers", kMostLayers, 12));
  std::erase_if(tower.blocks, [&](const Block& block) { return block.layer >= used; });
  Conventions own{.family = "clip",
                  .biased = {"query", "key", "value", "attention_output", "up", "down", "input_norm"},
                  .norm_epsilon = static_cast<float>(vision.number_or("layer_norm_eps", 1, 1e-5))};
  if (config.flag("multimodal_projector_bias", true)) own.biased.emplace_back("projector");
  own.blocks.assign(tower.blocks.size(), activation(vision, "hidden_act", "quick_gelu"));
  own.blocks.resize(own.blocks.size() + tower.projector.size(),
                    activation(config, "projector_hidden_act", "gelu"));
  own.pictures = {.side = vision.count_or("image_size", kWidestHead, 224),
                  .patch = vision.count_or("patch_size", kWidestHead, 32),
                  .keeps_class = config.text("vision_feature_select_strategy", "default") == "full",
                  .placeholder = conventions.placeholders.empty() ? 32000 : conventions.placeholders.front()};
  model.vision = std::make_shared<const Tower>(std::move(tower));
  conventions.tower = std::make_shared<const Conventions>(std::move(own));
}

}  // namespace racktwin::emulator
