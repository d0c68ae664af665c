#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "racktwin/cost/platform.hpp"
#include "racktwin/cost/step_time.hpp"
#include "racktwin/model/model.hpp"
#include "racktwin/serving/adapters.hpp"
#include "racktwin/serving/cache/tiers.hpp"
#include "racktwin/sharding/layout.hpp"

namespace racktwin {

inline constexpr int kLargestLimit = 10'000'000;
inline constexpr int kMostDraftTokens = 64;

// An aggregated worker both prefills and decodes. An encoder runs only the vision tower.
enum class WorkerRole { aggregated, prefill, decode, encode };
inline constexpr std::array kRoleNames = {"aggregated", "prefill", "decode", "encode"};
inline const char* name_of(WorkerRole role) {
  return kRoleNames[static_cast<std::size_t>(role)];
}

// A pool, its engine's limits and its role. An empty limit is the engine's default.
struct PoolSettings {
  Pool pool;
  std::optional<int> max_batch;        // for each worker, over all its ranks
  std::optional<int> max_step_tokens;  // for each attention-DP rank
  WorkerRole role = WorkerRole::aggregated;

  friend bool operator==(const PoolSettings&, const PoolSettings&) = default;
};

struct Deployment {
  // In the order in which a prompt passes them, and then any encoders.
  std::vector<PoolSettings> pools;
  // Copies of the pools, which share the load evenly. Caches are handed off inside a copy.
  int replicas = 1;
  bool is_apart = false;  // each replica has racks of its own

  // These give the pools their roles.
  static Deployment aggregated(PoolSettings pool, int replicas = 1);
  static Deployment split(PoolSettings prefill, PoolSettings decode, int replicas = 1);

  bool has_encoders() const { return pools.back().role == WorkerRole::encode; }
  std::size_t decoding_place() const { return pools.size() - (has_encoders() ? 2 : 1); }
  bool is_split() const { return decoding().role == WorkerRole::decode; }
  // The pool that prompts go to, and the one that answers come from.
  const PoolSettings& entry() const { return pools.front(); }
  PoolSettings& entry() { return pools.front(); }
  const PoolSettings& decoding() const { return pools[decoding_place()]; }
  PoolSettings& decoding() { return pools[decoding_place()]; }
  // What seating needs of each pool.
  std::vector<Pool> shapes() const;
  int gpus_per_replica() const;
  int gpus() const { return replicas * gpus_per_replica(); }
  // The fewest GPUs, domain by domain or rack by rack, that hold it, with the gaps that seating leaves.
  int gpus_spanned(const System& system) const;
  // `usable` has each domain's working GPUs.
  bool can_be_seated(std::span<const int> usable, const System& system) const;
  std::optional<int> rack_if_apart(const System& system) const {
    return is_apart ? std::optional(system.gpus_per_rack()) : std::nullopt;
  }
  friend bool operator==(const Deployment&, const Deployment&) = default;
};

// A limit on each GPU's power, and what it makes of a step that was priced at full clock.
struct PowerCap {
  Watts limit;
  std::function<StepTime(const StepTime&)> apply;
};

// What prefill workers may set apart from the others.
struct MemoryOptions {
  std::optional<double> memory_utilization;
  std::optional<int> max_cache_tokens;  // for each attention-DP rank
  std::optional<int> redundant_experts;
};

// The cache that a prefill worker needs, where requests are known to share nothing.
struct PrefillNeed {
  int tokens = 0;
  Bytes spare;
};

// The settings that all workers share.
struct ServingOptions {
  std::optional<double> memory_utilization;
  std::optional<int> max_cache_tokens;
  int spec_tokens = 0;
  std::optional<double> spec_accept_length;
  double usual_accept_length = 1;  // where that is not given
  std::string spec_draft_model;    // in place of any draft layer of the checkpoint
  AdapterOptions adapters;
  // Keeps chunking on where a step budget is given to an engine that has it off by default.
  bool chunked_prefill = false;
  // Decode steps run outside CUDA graphs: all of them, or those with more sequences than this on a rank.
  bool enforce_eager = false;
  std::optional<int> largest_graph;
  int redundant_experts = 0;
  MemoryOptions prefill;
  // With it, prefill workers that are given no fraction start from the engine's prefill_fraction.
  std::optional<PrefillNeed> prefill_need;
  // Tensor ranks that would hold copies of a cache divide its positions among this many. Not on prefill
  // workers.
  int cache_shards = 1;
  Bytes offloaded_weights;  // for each GPU, in CPU memory
  std::string router = "least-loaded";
  CacheTiers tiers;
  std::optional<PowerCap> power_cap;

  // Off only to check striding against single steps.
  bool strides = true;

  // Tokens gained in a decode step.
  double accept_length() const { return spec_accept_length.value_or(usual_accept_length); }
  // Those that hold for a pool. Its redundant_experts is never empty.
  MemoryOptions memory_of(WorkerRole role) const;
};

// What is served, on what and how: everything but the deployment and the load.
struct Service {
  Platform platform;
  Model model;
  Format cache_format = Format::bf16;
  ServingOptions options;
  std::shared_ptr<const AdapterPopularity> adapters;  // null where there are none

  // The same for a request whenever it is asked.
  double accept_length_of(std::int64_t request) const;
};

// Such as "10xdep4 + dep32", with any replicas in front: "8 x (tp8)".
std::string to_string(const Deployment& deployment);

}  // namespace racktwin
