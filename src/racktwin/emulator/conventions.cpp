#include "racktwin/emulator/conventions.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/config.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin::emulator {
namespace {

constexpr double kLargestSetting = 1e15;
constexpr double kTurn = 2 * std::numbers::pi;

// What transformers takes where config.json is silent, and the bias keys that it heeds.
struct FamilyDefaults {
  std::string_view family;
  double theta;
  double norm_epsilon;
  bool has_attention_bias;
  bool has_mlp_bias;
};

constexpr auto kFamilies = std::to_array<FamilyDefaults>({
    {"llama", 1e4, 1e-6, true, true},
    {"qwen3", 1e4, 1e-6, true, false},
    {"mixtral", 1e6, 1e-5, false, false},
    {"qwen3_moe", 1e4, 1e-6, true, false},
    {"deepseek_v3", 1e4, 1e-6, true, false},
});

const FamilyDefaults& defaults_of(const Model& model) {
  const auto* found = std::ranges::find(kFamilies, model.family, &FamilyDefaults::family);
  if (found != kFamilies.end()) return *found;
  std::vector<std::string> names;
  names.reserve(kFamilies.size());
  for (const FamilyDefaults& each : kFamilies) names.emplace_back(each.family);
  throw InputError("the emulator does not compute the family {}; it computes {}. `estimate` still prices it",
                   quote(model.family), join(names, ", "));
}

// What the emulator lacks for this block, if anything.
std::string_view lack(const Attention& block) {
  if (block.head_dim % 2 != 0) return "heads of odd width";
  if (block.chunked) return "chunked attention";
  return block.output_gate || block.shared_kv ? "gated or key-sharing attention" : "";
}
std::string_view lack(const LatentAttention& block) {
  if (block.rope_dim % 2 != 0) return "heads of odd width";
  return block.indexer.top_k > 0 ? "sparse attention" : "";
}
std::string_view lack(const DenseFfn& block) {
  return block.gated ? "" : "an FFN without a gate";
}
std::string_view lack(const Experts& block) {
  const Routing& routing = block.routing;
  if (!block.gated || block.latent_dim > 0) return "ungated or latent experts";
  const bool is_usual =
      !routing.hashed && !routing.scales_input && routing.score != Routing::Score::sqrt_softplus;
  return is_usual ? "" : "this kind of routing";
}
std::string_view lack(const auto& /*other*/) {
  return "recurrent or compressed attention";
}

// Peng et al., YaRN (2023), equation 22.
double yarn_magnitude(double factor, double weight) {
  return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1;
}

double number_or_zero(const Config& config, std::string_view key) {
  return config.equals(key, 0) ? 0 : config.number_or(key, kLargestSetting, 0);
}

double required_number(const Config& config, std::string_view key) {
  if (!config.has(key)) config.fail_missing(key);
  return config.number_or(key, kLargestSetting, 0);
}

int trained_context(const Config& rope) {
  return rope.count(rope.first_of({"original_max_position_embeddings", "max_position_embeddings"}),
                    kLongestContext);
}

// Slows each frequency by `factor`, except for the share that `kept(pair, frequency)` gives.
template <typename Kept>
void stretch(std::vector<float>& frequencies, double factor, Kept kept) {
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double share = std::clamp<double>(kept(static_cast<double>(pair), frequencies[pair]), 0, 1);
    frequencies[pair] = static_cast<float>(frequencies[pair] * (share + (1 - share) / factor));
  }
}

void stretch_as_llama3(const Config& rope, Rotation& rotation) {
  const double low = required_number(rope, "low_freq_factor");
  const double high = required_number(rope, "high_freq_factor");
  if (high < low) rope.fail("high_freq_factor", "it is below low_freq_factor; raise it");
  const int context = trained_context(rope);
  stretch(rotation.frequencies, required_number(rope, "factor"), [&](double, double frequency) {
    return (context * frequency / kTurn - low) / std::max(high - low, 1e-9);
  });
}

void stretch_as_yarn(const Config& rope, double theta, Rotation& rotation) {
  const double factor = required_number(rope, "factor");
  const auto pairs = static_cast<double>(rotation.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(trained_context(rope) / (turns * kTurn)) / std::log(theta);
  };
  double low = pair_that_turns(rope.number_or("beta_fast", kLargestSetting, 32));
  double high = pair_that_turns(rope.number_or("beta_slow", kLargestSetting, 1));
  const bool truncates = rope.flag("truncate", true);
  low = std::max(truncates ? std::floor(low) : low, 0.0);
  high = std::min(truncates ? std::ceil(high) : high, 2 * pairs - 1);
  if (high == low) high += 0.001;
  stretch(rotation.frequencies, factor, [&](double pair, double) { return 1 - (pair - low) / (high - low); });

  const double own = number_or_zero(rope, "mscale");
  const double all = number_or_zero(rope, "mscale_all_dim");
  const double usual = own > 0 && all > 0 ? yarn_magnitude(factor, own) / yarn_magnitude(factor, all)
                                          : yarn_magnitude(factor, 1);
  rotation.magnitude = static_cast<float>(rope.number_or("attention_factor", 1000, usual));
}

void read_rotation(const Config& config, const Model& model, Conventions& conventions) {
  const auto rope_key = config.first_of({"rope_scaling", "rope_parameters"});
  Config rope = config.has(rope_key) ? config.child(rope_key) : config;
  rope.fall_back_on(config);
  if (rope.has("partial_rotary_factor") && !rope.equals("partial_rotary_factor", 1)) {
    rope.fail("partial_rotary_factor", "the emulator rotates whole heads only");
  }
  const BlockShape& mixer = model.blocks.front().shape;
  const auto* latent = std::get_if<LatentAttention>(&mixer);
  const double theta = rope.number_or("rope_theta", kLargestSetting, defaults_of(model).theta);
  if (theta <= 1) rope.fail("rope_theta", "give a number above 1");
  Rotation& rotation = conventions.rotation;
  rotation.frequencies =
      rotary_frequencies(theta, latent ? latent->rope_dim : std::get<Attention>(mixer).head_dim);
  rotation.interleaved = latent != nullptr && config.flag("rope_interleave", true);

  const auto type_key = rope.first_of({"rope_type", "type"});
  const std::string type = rope.text(type_key, "default");
  if (type == "default") return;
  if (type == "linear") {
    stretch(rotation.frequencies, required_number(rope, "factor"), [](double, double) { return 0; });
  } else if (type == "llama3") {
    stretch_as_llama3(rope, rotation);
  } else if (type == "yarn") {
    stretch_as_yarn(rope, theta, rotation);
  } else {
    rope.fail(type_key, fmt::format("the emulator does not compute {} RoPE; it computes default, linear, "
                                    "llama3 and yarn",
                                    quote(type)));
  }
  if (latent == nullptr) return;
  const double magnitude =
      yarn_magnitude(required_number(rope, "factor"), number_or_zero(rope, "mscale_all_dim"));
  conventions.softmax_factor = static_cast<float>(magnitude * magnitude);
}

std::vector<int> end_tokens_in(const Json& file, const std::string& path) {
  constexpr const char* kKey = "eos_token_id";
  const Config config(file, path);
  if (!config.has(kKey)) return {};
  if (file[kKey].is_array()) return config.counts(kKey, kLargestVocabulary);
  return {config.count_or_zero(kKey, kLargestVocabulary)};
}

}  // namespace

void require_computable(const Model& model) {
  defaults_of(model);
  for (const Block& block : model.blocks) {
    const std::string_view lacking =
        model.residual_streams > 1 ? "several residual streams"
                                   : std::visit([](const auto& shape) { return lack(shape); }, block.shape);
    if (lacking.empty()) continue;
    throw InputError("the emulator does not compute {}, which layer {} of {} has. `estimate` still prices it",
                     lacking, block.layer, model.name);
  }
}

Conventions read_conventions(const std::string& folder, const Model& model) {
  require_computable(model);
  const std::string path = folder + "/config.json";
  const Json file = read_json_file(path);
  const Config config(file, path);
  if (const std::string activation = config.text("hidden_act", "silu");
      activation != "silu" && activation != "swish") {
    config.fail("hidden_act", fmt::format("the emulator computes silu, and not {}", quote(activation)));
  }
  const FamilyDefaults& family = defaults_of(model);
  Conventions conventions;
  conventions.norm_epsilon = static_cast<float>(config.number_or("rms_norm_eps", 1, family.norm_epsilon));
  // Latent attention's own norms keep 1e-6, whatever the config says.
  if (std::holds_alternative<Attention>(model.blocks.front().shape)) {
    conventions.attention_norm_epsilon = conventions.norm_epsilon;
  }
  conventions.attention_bias = family.has_attention_bias && config.flag("attention_bias");
  conventions.feed_forward_bias = family.has_mlp_bias && config.flag("mlp_bias");
  read_rotation(config, model, conventions);
  if (const std::string generation = folder + "/generation_config.json"; is_file(generation)) {
    conventions.end_tokens = end_tokens_in(read_json_file(generation), generation);
  }
  if (conventions.end_tokens.empty()) conventions.end_tokens = end_tokens_in(file, path);
  return conventions;
}

std::vector<float> rotary_frequencies(double theta, int width) {
  std::vector<float> frequencies(width / 2);
  for (int pair = 0; pair < width / 2; ++pair) {
    frequencies[pair] = static_cast<float>(std::pow(theta, -2.0 * pair / width));
  }
  return frequencies;
}

}  // namespace racktwin::emulator
