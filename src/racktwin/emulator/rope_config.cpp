// RoPE's frequencies, from config.json.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "racktwin/core/text.hpp"
#include "racktwin/emulator/family_options.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin::emulator {
namespace {

constexpr double kLargestSetting = 1e15;
constexpr double kTurn = 2 * std::numbers::pi;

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

// A block's RoPE settings, and what stands in for those that they leave out.
struct RopeSettings {
  Config rope;
  double theta = 0;
  bool scales = true;     // the settings' rope_type is heeded
  bool magnifies = true;  // without an attention_factor, YaRN has its usual one
};

RopeSettings settings_for(const FamilyOptions& options, const BlockShape& shape) {
  const Config& config = options.config();
  const auto key = config.first_of({"rope_scaling", "rope_parameters"});
  const auto* compressed = std::get_if<CompressedAttention>(&shape);
  const auto* plain = std::get_if<Attention>(&shape);
  const char* kind = plain != nullptr && plain->window > 0 ? "sliding_attention" : "full_attention";
  if (compressed != nullptr) kind = compressed->ratio > 0 ? "compress" : "main";

  Config rope = config.has(key) ? config.child(key) : config;
  const bool has_own = rope.has_child(kind);
  if (has_own) rope = rope.child(kind);
  if (!has_own &&
      (options.flag("rope_by_layer_type") || rope.has_child("main") || rope.has_child("compress")))
    config.fail_missing(fmt::format("rope_parameters.{}", kind));
  if (!config.has(key) && options.flag("needs_rope_settings")) config.fail_missing("rope_parameters");
  rope.fall_back_on(config);
  const double theta = options.number("theta", 1, kLargestSetting);
  if (has_own || compressed == nullptr) return {rope, rope.number_or("rope_theta", kLargestSetting, theta)};
  // DeepSeek-V4 as released: one table, which is for the layers that compress.
  if (compressed->ratio == 0) return {rope, config.number_or("rope_theta", kLargestSetting, theta), false};
  return {rope, options.number("compressed_theta", 1, kLargestSetting), true, false};
}

// Of a head's values, those that its frequencies are spread over.
int rotated_width(const FamilyOptions& options, const Config& rope, const BlockShape& shape) {
  constexpr const char* kShare = "partial_rotary_factor";
  const bool is_partial = options.flag("rotates_in_part");
  if (!is_partial && rope.has(kShare) && !rope.equals(kShare, 1))
    rope.fail(kShare, "the emulator rotates whole heads only, in this family");
  if (const auto* latent = std::get_if<LatentAttention>(&shape)) return latent->rope_dim;
  const auto* plain = std::get_if<Attention>(&shape);
  const int head = plain != nullptr ? plain->head_dim : std::get<CompressedAttention>(shape).head_dim;
  if (!is_partial) return head;
  const auto stated = static_cast<int>(options.number("rotated_width", 0, head));
  const auto width =
      static_cast<int>(head * rope.number_or(kShare, 1, options.number("rotated_share", 0, 1)));
  if (stated > 0 && rope.has(kShare) && stated != width)
    options.fail("rotated_width", "it differs from what partial_rotary_factor gives; make them agree");
  return stated > 0 ? stated : width;
}

}  // namespace

Rotation read_rotation(const FamilyOptions& options, const BlockShape& shape, float& softmax_factor) {
  const auto [rope, theta, scales, magnifies] = settings_for(options, shape);
  if (theta <= 1) rope.fail("rope_theta", "give a number above 1");
  const auto type_key = rope.first_of({"rope_type", "type"});
  const std::string type = scales ? rope.text(type_key, "default") : "default";
  if (const std::vector<std::string> known = options.texts("rope_types");
      std::ranges::count(known, type) == 0) {
    rope.fail(type_key, fmt::format("the emulator does not compute {} RoPE; it computes {}", quote(type),
                                    join(known, ", ")));
  }
  const bool is_proportional = type == "proportional";
  const int width =
      is_proportional ? std::get<Attention>(shape).head_dim : rotated_width(options, rope, shape);
  if (width % 2 != 0) rope.fail("head_dim", "the emulator does not rotate an odd number of values");
  Rotation rotation{.frequencies = rotary_frequencies(theta, width),
                    .interleaved = options.flag("interleaved")};
  if (type == "default") return rotation;
  if (is_proportional) {
    // The frequencies are a whole head's, and the slower ones are stopped.
    const auto turning = static_cast<int>(rope.number_or("partial_rotary_factor", 1, 1) * width / 2);
    std::fill(rotation.frequencies.begin() + turning, rotation.frequencies.end(), 0);
    stretch(rotation.frequencies, rope.number_or("factor", kLargestSetting, 1),
            [](double, double) { return 0; });
  } else if (type == "linear") {
    stretch(rotation.frequencies, required_number(rope, "factor"), [](double, double) { return 0; });
  } else if (type == "llama3") {
    stretch_as_llama3(rope, rotation);
  } else {
    stretch_as_yarn(rope, theta, rotation);
    if (!magnifies && !rope.has("attention_factor")) rotation.magnitude = 1;
  }
  if (std::holds_alternative<LatentAttention>(shape)) {
    const double magnitude =
        yarn_magnitude(required_number(rope, "factor"), number_or_zero(rope, "mscale_all_dim"));
    softmax_factor = static_cast<float>(magnitude * magnitude);
  }
  return rotation;
}

}  // namespace racktwin::emulator
