#pragma once

#include <string>
#include <vector>

#include "racktwin/model/model.hpp"

namespace racktwin::emulator {

// Rotary position embedding.
struct Rotation {
  std::vector<float> frequencies;  // radians per position, for each pair of a head's rotated values
  float magnitude = 1;             // YaRN stretches what it rotates
  bool interleaved = false;        // a pair is two neighbours; otherwise one value from each half
};

// What a model's sizes do not say about its arithmetic.
struct Conventions {
  Rotation rotation;
  float norm_epsilon = 1e-6F;
  float attention_norm_epsilon = 1e-6F;  // of the norms on queries, keys and latents
  float softmax_factor = 1;              // beyond one over the root of a query's width
  bool attention_bias = false;
  bool feed_forward_bias = false;
  std::vector<int> end_tokens;
};

// Throws an InputError unless the emulator computes this family, and every block of the model.
void require_computable(const Model& model);

// From the folder's config.json and generation_config.json. Refuses an option that is not computed.
Conventions read_conventions(const std::string& folder, const Model& model);

std::vector<float> rotary_frequencies(double theta, int width);

}  // namespace racktwin::emulator
