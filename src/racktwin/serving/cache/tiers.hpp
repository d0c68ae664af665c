#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "racktwin/hardware/system.hpp"

namespace racktwin {

// Where a cached prefix is found, in the order in which results give them.
enum class Tier { local, peer, host, cluster, ssd };
inline constexpr std::size_t kTiers = 5;

// Where a prompt's cached prefix may come from.
struct CacheTiers {
  bool local = true;     // the rank's own HBM
  bool peer = false;     // the HBM, and any CPU memory, of other ranks in the NVLink domain
  bool host = false;     // CPU memory
  bool cluster = false;  // as `peer`, of any worker, over the scale-out network
  bool ssd = false;
  // For each worker. Empty for its GPUs' share of the machine.
  std::optional<Bytes> host_size, ssd_size;

  bool reaches_beyond_hbm() const { return peer || host || cluster || ssd; }
};

// "none", or any of hbm, peer, cpu (or grace), cluster and ssd, joined by commas. The last three may have a
// size.
CacheTiers parse_cache_tiers(std::string_view text);
std::string to_string(const CacheTiers& tiers);

// Of CPU memory, what may hold cache and weights. An assumption: the rest is left to the system and the
// engine.
inline constexpr double kHostCacheShare = 0.8;
Bytes host_memory_per_gpu(const System& system);

// For each GPU of a worker that takes prompts.
struct TierSizes {
  Bytes host, ssd;
  bool is_host_cut = false;  // to what its trays have
};

// `gpus` are those of the whole deployment, which has the CPU memory of its trays to itself.
TierSizes tier_sizes(const CacheTiers& tiers, const System& system, int worker_gpus, int gpus,
                     Bytes offloaded);

}  // namespace racktwin
