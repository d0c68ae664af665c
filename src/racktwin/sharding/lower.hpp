#pragma once

#include "racktwin/model/model.hpp"
#include "racktwin/sharding/program.hpp"

namespace racktwin {

struct LoweringOptions {
  Format activations = Format::bf16;
  Format cache = Format::bf16;
  bool with_draft = false;
  bool with_vision = false;
  // Slots beyond one for each expert, over the whole expert group.
  int redundant_experts = 0;
  // Every rank sees every token, even where they could travel to their experts alone.
  bool gathers_tokens = false;
  // Splits as Megatron does, for cost alone:
  //  - The residual stream has Rows::share, and so has all that tensor ranks would otherwise repeat. An
  //    all-reduce stands for its reduce-scatter and for the all-gather before the next sliced weights.
  //  - Keys and values go round the context group inside Mix, and queries stay where they are.
  //  - Tokens always travel to their experts, and the logits stay split.
  bool for_training = false;
  // The ranks that cut each expert. The rest of a training stage replicates the expert group.
  int training_expert_tp = 1;
  // Context ranks gather each other's new keys and values, so that each keeps the whole cache and queries
  // stay where they are. Otherwise they divide the cache, and queries travel.
  bool gathers_keys = false;
  // With that, dense latent attention prefills on the latents as they lie, and does not expand them.
  bool folds_prefill = false;
};

// The largest dcp that divides `wanted` and can be lowered: it also divides the count of tensor ranks that
// hold the same entries.
int usable_dcp(const Model& model, const Layout& layout, int wanted);

// Why the model cannot be split this way, with the mend. Empty if it can.
std::string layout_obstacle(const Model& model, const Layout& layout);

// The one place where a model is sharded. Throws InputError if there is an obstacle.
Program lower(const Model& model, const Layout& layout, Rank rank, const LoweringOptions& options = {});

// The heaviest rank of each stage: no slice is larger than the one at coordinate 0.
std::vector<Program> lower_stages(const Model& model, const Layout& layout,
                                  const LoweringOptions& options = {});

}  // namespace racktwin
