#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/fabric/network_kind.hpp"
#include "racktwin/hardware/group.hpp"
#include "racktwin/hardware/health.hpp"

namespace racktwin {

// Two things that go on at once take a little longer than the longer of them.
inline Seconds overlapped(Seconds a, Seconds b) {
  return Seconds(std::sqrt(a.value() * a.value() + b.value() * b.value()));
}

// The most domains and ranks that a measured collective spanned, the latter in whole racks.
inline constexpr int kMostMeasuredDomains = 4;
inline constexpr int kMostMeasuredRanks = 288;

inline double doublings_beyond(int count, int start) {
  return count > start ? std::log2(1.0 * count / start) : 0;
}

// What the closed forms need to know of a topology. Rates are peak, one way, for one GPU.
struct Wires {
  Wires(const System& system, const Health& health, const NetworkKind& kind);

  // Within a group of so many ranks of a domain. In a mesh, the links to other GPUs lie idle.
  BytesPerSecond nvlink_among(int ranks) const {
    return mesh_peers > 0 ? nvlink * std::clamp(ranks - 1, 1, mesh_peers) / mesh_peers : nvlink;
  }
  // Over the switches that so many ranks in a row all reach. Zero if there is none.
  BytesPerSecond nvlink_shared_by(int ranks) const {
    return shared.empty() ? nvlink : shared[std::min<std::size_t>(ranks, shared.size()) - 1];
  }
  // To the next of so many ranks. Neighbours with no switch in common are taken to keep one link's rate.
  BytesPerSecond nvlink_to_next(int ranks) const {
    return shared.empty() ? nvlink_among(ranks) : std::max(link, nvlink_shared_by(2));
  }
  // For a rank that sends `leaving_share` of its NVLink traffic to other islands.
  BytesPerSecond nvlink_rate(int ranks, double leaving_share) const {
    return leaving_share * nvlink > trunk ? trunk / leaving_share : nvlink_among(ranks);
  }
  // For a rank that sends `leaving_share` of its network traffic beyond its leaf switch. It has its own
  // NIC's part of the leaf's uplinks, because the groups beside it do as it does.
  BytesPerSecond nic_rate(double leaving_share) const {
    return nic / std::max(1.0, oversubscription * leaving_share);
  }

  BytesPerSecond nvlink;  // of the usable GPU with the fewest links left
  BytesPerSecond link;
  std::vector<BytesPerSecond> shared;  // for 1, 2, ... ranks; empty while no link is lost
  BytesPerSecond trunk;
  BytesPerSecond nic;
  Seconds trunk_latency;
  Seconds nic_latency;
  double oversubscription;
  double delay_ratio, collision_loss;
  bool is_network_measured;
  int gpus_per_island;
  int domains_per_leaf;
  int mesh_peers;  // 0 where switches join the GPUs
};

// A group of two or more ranks on those wires. Its ranks fill domains in order, so the last may have fewer.
struct WiredGroup {
  // Spines join eight leaves of a rail in NVIDIA's SuperPOD, and a core tier joins more.
  static constexpr int kLeavesUnderSpines = 8;

  WiredGroup(const Wires& wires, GroupSpan group)
      : ranks(group.ranks),
        inside(std::clamp(group.per_domain, 1, ranks)),
        domains(divide_up(ranks, inside)),
        fewest(ranks - (domains - 1) * inside),
        islands(divide_up(inside, wires.gpus_per_island)),
        leaves(divide_up(domains, wires.domains_per_leaf)),
        upper_tiers(leaves > kLeavesUnderSpines ? 2 : std::min(1, leaves - 1)),
        collisions(1 + wires.collision_loss * doublings_beyond(leaves, kMostMeasuredDomains)),
        trunk_latency(islands > 1 ? wires.trunk_latency : Seconds()),
        nic_latency(domains > 1 ? wires.nic_latency : Seconds()),
        nvlink_to_all(wires.nvlink_rate(
            inside, islands > 1 ? 1.0 * (inside - wires.gpus_per_island) / (inside - 1) : 0)),
        nic_to_next(wires.nic_rate(domains > wires.domains_per_leaf ? 1.0 / wires.domains_per_leaf : 0)),
        nic_to_all(wires.nic_rate(domains > wires.domains_per_leaf
                                      ? 1.0 * (domains - wires.domains_per_leaf) / (domains - 1)
                                      : 0)) {}

  int ranks;
  int inside;  // ranks in a full domain
  int domains;
  int fewest;  // ranks in the last domain, whose NICs are the narrowest way in
  int islands;
  int leaves;         // on each rail
  int upper_tiers;    // of switches above the leaves
  double collisions;  // time on the network, over that if flows spread evenly over the uplinks
  Seconds trunk_latency;
  Seconds nic_latency;
  BytesPerSecond nvlink_to_all;
  BytesPerSecond nic_to_next;  // when a domain sends only to its neighbour
  BytesPerSecond nic_to_all;
};

}  // namespace racktwin
