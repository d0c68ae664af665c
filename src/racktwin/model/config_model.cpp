#include "racktwin/model/config_model.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/io/files.hpp"
#include "racktwin/model/config_blocks.hpp"
#include "racktwin/model/config_formats.hpp"
#include "racktwin/model/config_tower.hpp"
#include "racktwin/model/limits.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

Family require_family(const Config& config) {
  const std::string type = config.text("model_type");
  if (auto family = find_family(type)) return std::move(*family);
  config.fail("model_type",
              fmt::format("the architecture {} is not modelled; describe it in a TOML model file "
                          "(docs/models.md). Known: {}",
                          quote(type), join(family_names(), ", ")));
}

Json defaults_of(const Family& family) {
  Json defaults = Json::object();
  for (const auto& [key, value] : family.defaults) {
    const bool is_word = value != "true" && value != "false" && value[0] > '9';
    defaults[key] = is_word ? Json(value) : parse_json(value, key);
  }
  return defaults;
}

void refuse_unmodelled(const Config& config) {
  const auto refuse = [&](std::string_view key, std::string_view what) {
    config.fail(key,
                fmt::format("{} are not modelled; describe the nearest shape in a TOML model file", what));
  };
  if (config.count_or_zero("num_kv_shared_layers", kMostLayers) > 0) {
    refuse("num_kv_shared_layers", "layers that share a cache");
  }
  if (config.count_or_zero("hidden_size_per_layer_input", kWidestHidden) > 0) {
    refuse("hidden_size_per_layer_input", "per-layer embeddings");
  }
  if (config.has("block_configs")) refuse("block_configs", "per-layer shapes");
  if (std::ranges::count(config.counts("attn_type_list", 1), 0) > 0) {
    refuse("attn_type_list", "lightning attention layers");
  }
}

// Engines serve the length that YaRN stretches to, even where max_position_embeddings was left as it was.
int read_max_context(const Config& config) {
  const int stated =
      config.count(config.first_of({"max_position_embeddings", "model_max_length"}), kLongestContext);
  const auto rope_key = config.first_of({"rope_scaling", "rope_parameters"});
  if (!config.has_child(rope_key)) return stated;
  const Config rope = config.child(rope_key);
  if (rope.text(rope.first_of({"rope_type", "type"}), "") != "yarn") return stated;
  const double stretched = rope.number_or("factor", kLongestContext, 1) *
                           rope.count_or("original_max_position_embeddings", kLongestContext, 0);
  return static_cast<int>(std::clamp<double>(stretched, stated, kLongestContext));
}

Model read_shape(const Config& config, const Family& family) {
  refuse_unmodelled(config);
  for (const std::string& key : family.required_keys) config.need(key);
  Model model{.hidden = config.count("hidden_size", kWidestHidden),
              .vocabulary = config.count("vocab_size", kLargestVocabulary),
              .max_context = read_max_context(config),
              .tied_embeddings = config.flag("tie_word_embeddings"),
              .residual_streams = config.count_or("hc_mult", kMostSmall, 1),
              .output_norms = config.flag("output_norms"),
              .recipe = family.recipe};
  read_blocks(config, family, model);

  if (config.has("attn_res_block_size"))
    model.assumptions.emplace_back(
        "attention residuals are not modelled: each block is taken to add to one stream");
  if (config.has("audio_config")) model.assumptions.emplace_back("the audio tower is not modelled");
  return model;
}

}  // namespace

Model read_config_model(const std::string& path) {
  const Json file = read_json_file(path);
  const Config outer(file, path);
  const bool wraps = outer.has("text_config") && !find_family(outer.text("model_type"));
  const Family family = require_family(wraps ? outer.child("text_config") : outer);
  const Json defaults = defaults_of(family);
  Config config = outer;
  if (outer.has("text_config")) {
    config = outer.child("text_config");
    if (config.has("model_type")) require_family(config);
    config.fall_back_on(outer);
  }
  if (config.has("sparse_attention_config")) config.fall_back_on(config.child("sparse_attention_config"));
  config.fall_back_on(Config(defaults, path));

  Model model = read_shape(config, family);
  model.family = outer.text("model_type");
  refuse_absurd_total(model, path);

  read_formats(config, family.modules, model);
  // A config saved under another name may lie beside some other model's files.
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  read_tower(file, path == folder + "config.json" ? (folder.empty() ? "./" : folder) : "", model);
  const std::string side_path = folder + "hf_quant_config.json";
  if (path == folder + "config.json" && is_file(side_path)) {
    const Json side_file = read_json_file(side_path);
    const Config side(side_file, side_path);
    const Config settings = side.has("quantization") ? side.child("quantization") : side;
    if (!settings.mentions("quant_algo")) settings.fail_missing("quant_algo");
    read_modelopt_formats(settings, family.modules, model);
  }
  if (config.has("quantization_config") && traits(main_format(model)).element_bits >= 16) {
    model.assumptions.emplace_back("as read here, quantization_config leaves most weights unquantised");
  }
  return model;
}

}  // namespace racktwin
