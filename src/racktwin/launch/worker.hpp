#pragma once

#include "racktwin/launch/options.hpp"
#include "racktwin/launch/script.hpp"
#include "racktwin/serving/adapters.hpp"
#include "racktwin/serving/deployment.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin::launch {

inline constexpr int kWidestAxis = 16'384;

// All that a recipe tells each pool's workers.
using RecipeSettings = std::map<WorkerRole, std::vector<Setting>>;

// What drafts: the checkpoint's own layer if it has one and else a head; a head in any case; or a whole
// model.
enum class Drafter { own_layer, head, model };

// The settings of one worker. An empty one is left to the engine.
struct Worker {
  Word model;
  WorkerRole role = WorkerRole::aggregated;
  PoolSettings settings;  // pool.workers is how many the command starts
  bool chunks_prefill = false;
  bool caches_prefixes = true;
  std::optional<int> max_context;
  std::optional<Format> weights;  // where a flag names them
  std::optional<Format> cache;
  std::optional<double> memory_utilization;
  int spec_tokens = 0;
  // Engines give the spare slots for experts, or all the slots.
  int redundant_experts = 0;
  int expert_slots = 0;

  // These are only read.
  bool is_follower = false;  // a further node of a worker
  bool hands_off = false;    // caches pass to or from it, whether or not its role is given
  std::vector<std::string> served_names;
  std::string config_name;
  std::optional<Format> dtype;  // of weights that are not quantised
  bool is_eager = false;
  std::optional<int> largest_graph;     // in sequences, for each attention-DP rank
  std::optional<int> max_cache_tokens;  // likewise
  int cache_shards = 1;
  Bytes offloaded_weights, host_cache;  // in CPU memory, for each GPU
  Drafter drafter = Drafter::own_layer;
  std::string draft_model;
  AdapterOptions adapters;
  std::optional<int> layers;  // where a variable sets how many are loaded

  const Layout& layout() const { return settings.pool.layout; }
};

}  // namespace racktwin::launch
