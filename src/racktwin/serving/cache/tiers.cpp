#include "racktwin/serving/cache/tiers.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {

CacheTiers parse_cache_tiers(std::string_view text) {
  if (same_name(text, "none")) return {.local = false};
  const std::vector<std::string> names = {"hbm", "peer", "cpu", "cluster", "ssd", "grace"};
  CacheTiers tiers;
  for (const std::string_view part : split(text, ',')) {
    const std::size_t colon = part.find(':');
    const std::size_t index = find_name("cache tier", trim(part.substr(0, colon)), names);
    const Tier tier = index < kTiers ? static_cast<Tier>(index) : Tier::host;
    *std::array{&tiers.local, &tiers.peer, &tiers.host, &tiers.cluster,
                &tiers.ssd}[static_cast<std::size_t>(tier)] = true;
    if (colon == std::string_view::npos) continue;
    if (tier < Tier::host)
      throw InputError("{} has the HBM that the engine leaves; size it with --max-total-tokens",
                       quote(names[index]));
    // What a worker lends to the cluster is its CPU memory.
    std::optional<Bytes>& size = tier == Tier::ssd ? tiers.ssd_size : tiers.host_size;
    size = size.value_or(Bytes()) + parse_positive<Bytes>(part.substr(colon + 1));
  }
  tiers.host = tiers.host || tiers.host_size;
  return tiers;
}

std::string to_string(const CacheTiers& tiers) {
  std::string text = "hbm";
  const auto add = [&](bool is_on, const char* name, std::optional<Bytes> size = {}) {
    if (is_on) text += fmt::format(",{}{}", name, size ? fmt::format(":{}GB", size->value() / 1e9) : "");
  };
  add(tiers.peer, "peer");
  add(tiers.host, "cpu", tiers.host_size);
  add(tiers.cluster, "cluster");
  add(tiers.ssd, "ssd", tiers.ssd_size);
  return tiers.local ? text : "none";
}

Bytes host_memory_per_gpu(const System& system) {
  return system.cpu.memory * system.tray.cpus / system.tray.gpus * kHostCacheShare;
}

TierSizes tier_sizes(const CacheTiers& tiers, const System& system, int worker_gpus, int gpus,
                     Bytes offloaded) {
  TierSizes sizes;
  if (tiers.host) sizes.host = host_memory_per_gpu(system) - offloaded;
  if (tiers.host_size) {
    const Bytes most = host_memory_per_gpu(system) * round_up(gpus, system.tray.gpus) / gpus - offloaded;
    sizes.is_host_cut = *tiers.host_size / worker_gpus > most;
    sizes.host = std::min(*tiers.host_size / worker_gpus, most);
  }
  if (!tiers.ssd) return sizes;
  if (!system.ssd)
    throw InputError("--cache-tiers: {} has no SSD; give its file an [ssd] table", system.name);
  sizes.ssd = tiers.ssd_size ? *tiers.ssd_size / worker_gpus : system.ssd->capacity / system.tray.gpus;
  return sizes;
}

}  // namespace racktwin
