#include "racktwin/fabric/wires.hpp"

#include <bit>
#include <set>

namespace racktwin {
namespace {

std::set<int> degraded_domains(const System& system, const Health& health) {
  std::set<int> domains;
  for (const LinkId lost : health.links) domains.insert(lost.gpu / system.gpus_per_domain());
  for (const int tray : health.switch_trays) domains.insert(tray / std::max(1, system.nvlink.switch_trays));
  return domains;
}

}  // namespace

Wires::Wires(const System& system, const Health& health, const NetworkKind& kind)
    : nvlink(system.nvlink.gpu_bandwidth()),
      link(system.nvlink.link_bandwidth),
      trunk(nvlink),
      nic(kind.gpu_bandwidth(system.scale_out)),
      trunk_latency(system.nvlink.trunk_latency),
      nic_latency(system.scale_out.latency * kind.delay_ratio),
      oversubscription(system.scale_out.oversubscription),
      delay_ratio(kind.delay_ratio),
      collision_loss(kind.collision_loss),
      is_network_measured(kind.is_measured),
      gpus_per_island(system.gpus_per_island()),
      domains_per_leaf(std::max(1, system.trays_under_leaf() / system.nvlink.compute_trays)),
      mesh_peers(system.nvlink.is_mesh() ? system.tray.gpus - 1 : 0) {
  const int size = system.gpus_per_domain();
  for (const int domain : degraded_domains(system, health)) {
    const BytesPerSecond domain_trunk =
        system.nvlink.gpu_bandwidth() * live_trunk_share(system, health, domain);
    std::vector<std::uint64_t> live;
    for (int gpu = domain * size; gpu < (domain + 1) * size; ++gpu) {
      if (is_usable(system, health, gpu)) live.push_back(live_links(system, health, gpu));
    }
    if (live.empty()) continue;
    trunk = std::min(trunk, domain_trunk);
    shared.resize(size, system.nvlink.gpu_bandwidth());
    for (std::size_t first = 0; first < live.size(); ++first) {
      std::uint64_t planes = live[first];
      for (std::size_t further = 0; further < shared.size(); ++further) {
        planes &= live[(first + further) % live.size()];
        shared[further] = std::min(shared[further], link * std::popcount(planes));
      }
    }
    nvlink = shared.front();
  }
}

}  // namespace racktwin
