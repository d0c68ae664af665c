#pragma once

#include <map>
#include <string>
#include <vector>

#include "racktwin/model/config.hpp"

// What each layer holds, from the many ways in which configs say it. `config` is a TextKeys'.
namespace racktwin {

// `linear` is one square matrix, which an architecture search left in a block's place.
enum class MixerKind { none, full, sliding, chunked, indexed, recurrent, linear };
enum class FfnKind { none, dense, experts, hashed_experts, linear };

struct LayerPlan {
  int number = 0;
  MixerKind mixer = MixerKind::none;
  FfnKind feed_forward = FfnKind::none;
  bool shares_cache = false;
  bool reuses_choice = false;  // of an earlier layer's indexer
  bool sees_image = false;
  bool has_rope = true;
  int ratio = 0;       // of compressed attention
  int table_rows = 0;  // of its n-gram table
  // Where this layer differs from the config's keys.
  std::map<std::string, int> sizes;
};

std::vector<LayerPlan> plan_layers(const Config& config);
// Empty if the checkpoint has no draft layer.
std::vector<LayerPlan> plan_draft(const Config& config, const std::vector<LayerPlan>& layers);

}  // namespace racktwin
