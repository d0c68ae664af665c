#include "racktwin/model/config_model.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "racktwin/io/files.hpp"
#include "racktwin/model/checkpoint_size.hpp"
#include "racktwin/model/config_blocks.hpp"
#include "racktwin/model/config_formats.hpp"
#include "racktwin/model/config_keys.hpp"
#include "racktwin/model/config_purpose.hpp"
#include "racktwin/model/config_small.hpp"
#include "racktwin/model/config_tower.hpp"
#include "racktwin/model/limits.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

// The innermost that has one. If none does, the text model's.
const Config& typed_level(const std::vector<Config>& levels) {
  const auto found = std::find_if(levels.rbegin(), levels.rend(),
                                  [](const Config& level) { return level.has("model_type"); });
  return found == levels.rend() ? levels.back() : *found;
}

// Engines choose a model's code by its class.
std::optional<Family> family_of_class(const Config& config) {
  const std::vector<std::string> classes = config.texts("architectures");
  if (classes.empty() || !classes.front().ends_with("ForCausalLM")) return {};
  return find_family(classes.front().substr(0, classes.front().rfind("For")));
}

// Some configs have only a class.
std::string type_of(const Config& config) {
  const auto family = config.has("model_type") ? std::nullopt : family_of_class(config);
  return family ? family->name : config.text("model_type");
}

// Without a name if it is not listed.
Family choose_family(const std::vector<Config>& levels) {
  const Config& typed = typed_level(levels);
  const std::string type = type_of(typed);
  std::optional<Family> family = find_family(type);
  if (!family) family = family_of_class(typed);
  const std::optional<Family> wrapper = find_family(levels.front().text("model_type", type));
  for (const auto& [each, level] : {std::pair(wrapper, &levels.front()), std::pair(family, &typed)}) {
    if (!each || each->unmodelled.empty()) continue;
    level->fail(
        "model_type",
        fmt::format(
            "{} is not modelled, as it has {}; describe the nearest shape in a TOML file (docs/models.md)",
            quote(level->text("model_type", type)), each->unmodelled));
  }
  if (!family) return {};
  if (wrapper) family->recipe = wrapper->recipe;
  return *family;
}

// Whether an FFN has a gate is in its family's code, not in its keys. Only these two cases have no exception
// among the listed families.
bool guess_gate(const Config& config) {
  const std::string activation = lower_case(config.text("hidden_act", ""));
  if (activation == "silu" || activation == "swish" || activation == "swiglu") return true;
  const bool is_classic = activation.starts_with("gelu") && !config.has("rms_norm_eps") &&
                          config.has(config.first_of({"rope_theta", "rope_parameters"})) &&
                          config.equals("intermediate_size", 4 * config.count("hidden_size", kWidestHidden));
  if (is_classic) return false;
  config.fail("hidden_act",
              "this does not tell whether the FFN has a gate, and the model_type is not listed; add "
              "\"mlp_gated\": true or false");
}

// What a family that is not listed must state, and what is then taken for granted.
Json guesses_for(const Config& config, const std::string& type) {
  const auto need = [&](std::string_view key) {
    if (!config.has(key))
      config.fail(key, fmt::format("{} is not modelled by name, and families differ in this key; add it",
                                   quote(type)));
  };
  need("tie_word_embeddings");
  if (has_feature(config, "gated_delta")) need("attn_output_gate");
  const auto is_stated = [&](const char* key) { return config.has(key); };
  if (config.has("moe_intermediate_size") && config.has("intermediate_size") &&
      std::ranges::none_of(std::array{"mlp_layer_types", "moe_layers", "moe_layer_freq",
                                      "decoder_sparse_step", "mlp_only_layers"},
                           is_stated)) {
    need("first_k_dense_replace");
  }
  for (const auto& [key, fits] :
       {std::pair("index_topk", has_feature(config, "latent")),
        std::pair("n_shared_experts", has_feature(config, "experts")),
        std::pair("moe_shared_expert_intermediate_size", has_feature(config, "experts")),
        std::pair("mamba_num_heads", !has_feature(config, "gated_delta"))}) {
    if (config.is_on(key) && !fits) refuse_key(config, key);
  }
  if (config.has("mask_token_id"))
    config.fail("mask_token_id",
                "this marks a model that fills in masks; only decoders that generate in order are modelled");
  return {{"mlp_gated", config.has("mlp_gated") ? config.flag("mlp_gated") : guess_gate(config)}};
}

std::string how_it_was_read(const std::string& type, const Family& family, const Config& config) {
  const std::string start =
      fmt::format("the model_type {} is not listed, so it was read by its shapes", quote(type));
  if (!family.name.empty())
    return fmt::format("{}, as the {} that its architectures name", start, family.name);
  return fmt::format(
      "{}: taken to have FFNs {} a gate, and no output gate, shared expert or other weights that its keys do "
      "not name",
      start, config.flag("mlp_gated") ? "with" : "without");
}

// Engines serve the length that YaRN stretches to, even where max_position_embeddings was left as it was.
int read_max_context(const Config& config) {
  const int stated = config.count("max_position_embeddings", kLongestContext);
  const auto rope_key = config.first_of({"rope_scaling", "rope_parameters"});
  if (!config.has_child(rope_key)) return stated;
  const Config rope = config.child(rope_key);
  if (rope.text(rope.first_of({"rope_type", "type"}), "") != "yarn") return stated;
  const double stretched = rope.number_or("factor", kLongestContext, 1) *
                           rope.count_or("original_max_position_embeddings", kLongestContext, 0);
  return static_cast<int>(std::clamp<double>(stretched, stated, kLongestContext));
}

Model read_shape(const Config& config, const Family& family) {
  Model model{.hidden = config.count("hidden_size", kWidestHidden),
              .vocabulary = config.count("vocab_size", kLargestVocabulary),
              .max_context = read_max_context(config),
              .tied_embeddings = config.flag("tie_word_embeddings"),
              .residual_streams = config.count_or("hc_mult", kMostSmall, 1),
              .output_norms = config.flag("output_norms"),
              .recipe = family.recipe,
              .assumptions = family.assumptions};
  for (const char* key : {"word_embed_proj_dim", "encoder_hidden_size"}) {
    if (config.count_or(key, kWidestHidden, model.hidden) != model.hidden)
      config.fail(key, "a width other than hidden_size is not modelled");
  }
  if (config.count_or("output_vocab_size", kLargestVocabulary, model.vocabulary) != model.vocabulary)
    config.fail("output_vocab_size", "a head with another vocabulary than the embedding is not modelled");
  if (model.tied_embeddings && config.flag("cannot_tie"))
    config.fail("tie_word_embeddings", "this family always has a head of its own; set it to false");
  if (config.is_on("attn_res_block_size"))
    model.assumptions.emplace_back(
        "attention residuals are not modelled: each block is taken to add to one stream");
  read_blocks(config, model);
  return model;
}

void read_all_formats(const std::vector<Config>& levels, const Family& family, const std::string& folder,
                      Model& model) {
  Config config = levels.back();
  for (auto level = levels.rbegin() + 1; level != levels.rend(); ++level) config.fall_back_on(*level);
  read_formats(config, family.modules, model);
  const std::string side_path = folder + "hf_quant_config.json";
  if (!folder.empty() && is_file(side_path)) {
    const Json side_file = read_json_file(side_path);
    const Config side(side_file, side_path);
    const Config settings = side.has("quantization") ? side.child("quantization") : side;
    if (!settings.mentions("quant_algo")) settings.fail_missing("quant_algo");
    read_modelopt_formats(settings, family.modules, model);
  }
  if (config.has("quantization_config") && traits(main_format(model)).element_bits >= 16) {
    model.assumptions.emplace_back("as read here, quantization_config leaves most weights unquantised");
  }
}

}  // namespace

Model read_config_model(const std::string& path, const std::string& name) {
  const Json file = read_json_file(path);
  const std::vector<Config> levels = unwrap(Config(file, path));
  // A config saved under another name may lie beside some other model's files.
  const std::string parent = path.substr(0, path.rfind('/') + 1);
  const std::string folder = path != parent + "config.json" ? "" : parent.empty() ? "./" : parent;
  refuse_unless_generative(levels, name, folder);

  const Family family = choose_family(levels);
  const std::string type = type_of(typed_level(levels));
  const TextKeys keys(levels, family);
  const Json guesses = family.name.empty() ? guesses_for(keys.config(), type) : Json::object();
  const Config config = keys.config().under(guesses);
  const bool is_listed = find_family(type).has_value();

  Model model = read_shape(config, family);
  model.name = name;
  model.family = levels.front().text("model_type", type);
  // Engines' rules and the catalog know a text model by its family's name.
  if (model.family == family.name + "_text") model.family = family.name;
  if (!is_listed) model.assumptions.push_back(how_it_was_read(type, family, config));
  refuse_absurd_total(model, path);
  read_draft_head(levels, model);
  model.small_parameters = count_small_parameters(config, model);
  read_all_formats(levels, family, folder, model);

  const auto hears = [](const Config& level) {
    return level.has("audio_config") || level.has("audio_encoder_config") || level.has("audio_processor");
  };
  if (std::ranges::any_of(levels, hears)) model.assumptions.emplace_back("the audio tower is not modelled");
  read_tower(file, folder, model);

  if (const auto difference = folder.empty() ? std::nullopt : size_disagreement(folder, model)) {
    if (!is_listed) {
      typed_level(levels).fail(
          "model_type", fmt::format("{} is not listed, and {}; describe it in a TOML file (docs/models.md)",
                                    quote(type), *difference));
    }
    model.assumptions.push_back(*difference);
  }
  return model;
}

}  // namespace racktwin
