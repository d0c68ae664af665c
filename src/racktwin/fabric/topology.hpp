#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "racktwin/fabric/flows.hpp"
#include "racktwin/hardware/health.hpp"

namespace racktwin {

// One end of a transfer: a GPU, its CPU's memory, or the switches at the far end of its links.
struct Endpoint {
  enum class Kind { gpu, host, switches };

  int gpu = 0;
  Kind kind = Kind::gpu;
};

struct Transfer {
  Endpoint from;
  Endpoint to;
  Bytes size;
  Seconds start = {};
};

struct LinkLoad {
  std::string name;
  Bytes carried;
  BytesPerSecond rate;
  // Other links of the same kind with the same load.
  int like_it = 0;

  Seconds busy() const { return carried / rate; }
};

// The links of a cluster, one way each and at their peak rates. A link is numbered when a route first uses
// it, so the cost follows the traffic and not the cluster.
//
// A GPU's link l goes to switch plane l, and a transfer is striped evenly over the planes that work at both
// of its ends. Planes that have failed nowhere, or in just the same places, carry the same and are one link.
class Topology {
 public:
  Topology(System system, Health health);

  // Throws Infeasible if an end has failed, or no link joins them.
  LinkFlow flow(const Transfer& transfer);
  std::vector<Seconds> simulate(const std::vector<Transfer>& transfers);
  // The links that are busy longest, that one first.
  std::vector<LinkLoad> busiest_links(const std::vector<Transfer>& transfers, std::size_t count);

 private:
  enum class Kind : std::uint8_t { nvlink, mesh, trunk, nic, leaf, host_lane, host_link, host_memory };
  enum class Way : std::uint8_t { out, in };
  struct Link {
    Kind kind;
    Way way;
    int owner;     // a GPU, an island, a group of trays or a CPU
    int lane = 0;  // a group of planes, a rail, or a peer in the tray
  };

  void use(LinkFlow& flow, const Link& link, double share = 1);
  void route_nvlink(LinkFlow& flow, Endpoint from, Endpoint to);
  void route_network(LinkFlow& flow, int from, int to);
  void route_host(LinkFlow& flow, int gpu, Way way);
  void route_gpus(LinkFlow& flow, int from, int to);
  BytesPerSecond rate_of(const Link& link) const;
  std::string name_of(const Link& link) const;

  System system_;
  Health health_;
  BytesPerSecond nic_rate_;  // a GPU's share of its tray's NICs
  std::vector<std::uint64_t> plane_groups_;
  std::unordered_map<std::uint64_t, int> numbers_;
  std::vector<Link> links_;
  std::vector<BytesPerSecond> rates_;
};

}  // namespace racktwin
