#include "racktwin/fabric/topology.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/fabric/network_kind.hpp"

namespace racktwin {
namespace {

std::vector<std::uint64_t> group_planes(const System& system, const Health& health) {
  std::vector<std::uint64_t> groups{live_links(system, {}, 0)};
  const auto split_by = [&](std::uint64_t live) {
    std::vector<std::uint64_t> parts;
    for (const std::uint64_t group : groups) parts.insert(parts.end(), {group & live, group & ~live});
    std::erase(parts, 0);
    groups = std::move(parts);
  };
  for (const LinkId lost : health.links) split_by(~(std::uint64_t{1} << lost.link));
  for (const int tray : health.switch_trays) {
    const int first_gpu = tray / system.nvlink.switch_trays * system.gpus_per_domain();
    for (int island = 0; island < system.nvlink.islands; ++island)
      split_by(live_links(system, health, first_gpu + island * system.gpus_per_island()));
  }
  return groups;
}

// "0-3,5-17"
std::string show_planes(std::uint64_t planes) {
  std::vector<std::string> runs;
  while (planes != 0) {
    const int first = std::countr_zero(planes);
    const int length = std::countr_one(planes >> first);
    runs.push_back(length == 1 ? std::to_string(first) : fmt::format("{}-{}", first, first + length - 1));
    planes &= planes + (std::uint64_t{1} << first);
  }
  return join(runs, ",");
}

}  // namespace

Topology::Topology(System system, Health health)
    : system_(std::move(system)),
      health_(std::move(health)),
      nic_rate_(load_network_kind(system_).gpu_bandwidth(system_.scale_out)),
      plane_groups_(group_planes(system_, health_)) {}

void Topology::use(LinkFlow& flow, const Link& link, double share) {
  const std::uint64_t key = static_cast<std::uint64_t>(link.owner) << 32 |
                            static_cast<std::uint64_t>(link.lane) << 16 |
                            static_cast<std::uint64_t>(link.kind) << 8 | static_cast<std::uint64_t>(link.way);
  const auto [place, is_new] = numbers_.try_emplace(key, static_cast<int>(links_.size()));
  if (is_new) {
    links_.push_back(link);
    rates_.push_back(rate_of(link));
  }
  flow.route.push_back({place->second, share});
}

void Topology::route_nvlink(LinkFlow& flow, Endpoint from, Endpoint to) {
  if (system_.nvlink.is_mesh())
    return use(flow, {Kind::mesh, Way::out, from.gpu, to.gpu % system_.tray.gpus});
  const std::uint64_t planes = live_links(system_, health_, from.gpu) & live_links(system_, health_, to.gpu);
  if (planes == 0) throw Infeasible("GPUs {} and {} reach no switch in common", from.gpu, to.gpu);
  const int from_island = from.gpu / system_.gpus_per_island();
  const int to_island = to.gpu / system_.gpus_per_island();
  for (int group = 0; group < std::ssize(plane_groups_); ++group) {
    const double share = 1.0 * std::popcount(planes & plane_groups_[group]) / std::popcount(planes);
    if (share == 0) continue;
    if (from.kind != Endpoint::Kind::switches) use(flow, {Kind::nvlink, Way::out, from.gpu, group}, share);
    if (to.kind != Endpoint::Kind::switches) use(flow, {Kind::nvlink, Way::in, to.gpu, group}, share);
    if (from_island == to_island) continue;
    use(flow, {Kind::trunk, Way::out, from_island, group}, share);
    use(flow, {Kind::trunk, Way::in, to_island, group}, share);
  }
  if (from_island != to_island) flow.latency += system_.nvlink.trunk_latency;
}

// As NCCL does, a transfer first crosses its own tray to the GPU on the receiver's rail.
void Topology::route_network(LinkFlow& flow, int from, int to) {
  const int rails = system_.scale_out.rails;
  const int relay = from - from % rails + to % rails;
  if (relay != from && is_usable(system_, health_, relay)) {
    route_nvlink(flow, {from}, {relay});
    from = relay;
  }
  use(flow, {Kind::nic, Way::out, from});
  use(flow, {Kind::nic, Way::in, to});
  const int gpus_per_group = system_.tray.gpus * system_.trays_under_leaf();
  if (from / gpus_per_group != to / gpus_per_group || from % rails != to % rails) {
    use(flow, {Kind::leaf, Way::out, from / gpus_per_group, from % rails});
    use(flow, {Kind::leaf, Way::in, to / gpus_per_group, to % rails});
  }
  flow.latency += system_.scale_out.latency;
}

void Topology::route_host(LinkFlow& flow, int gpu, Way way) {
  const int cpu = gpu / (system_.tray.gpus / system_.tray.cpus);
  use(flow, {Kind::host_lane, way, gpu});
  use(flow, {Kind::host_link, way, cpu});
  use(flow, {Kind::host_memory, Way::out, cpu});
}

void Topology::route_gpus(LinkFlow& flow, int from, int to) {
  if (from / system_.gpus_per_domain() != to / system_.gpus_per_domain()) {
    route_network(flow, from, to);
  } else if (from != to) {
    route_nvlink(flow, {from}, {to});
  }
}

LinkFlow Topology::flow(const Transfer& transfer) {
  const auto& [from, to, size, start] = transfer;
  for (const int gpu : {from.gpu, to.gpu}) {
    if (!is_usable(system_, health_, gpu)) throw Infeasible("GPU {} is out of service", gpu);
  }
  LinkFlow flow{.size = size, .route = {}, .start = start};
  if (from.kind == Endpoint::Kind::switches || to.kind == Endpoint::Kind::switches) {
    route_nvlink(flow, from, to);
    return flow;
  }
  if (from.kind == Endpoint::Kind::host) route_host(flow, from.gpu, Way::out);
  route_gpus(flow, from.gpu, to.gpu);
  if (to.kind == Endpoint::Kind::host) route_host(flow, to.gpu, Way::in);
  return flow;
}

std::vector<Seconds> Topology::simulate(const std::vector<Transfer>& transfers) {
  std::vector<LinkFlow> flows;
  flows.reserve(transfers.size());
  for (const Transfer& transfer : transfers) flows.push_back(flow(transfer));
  return simulate_flows(rates_, flows);
}

std::vector<LinkLoad> Topology::busiest_links(const std::vector<Transfer>& transfers, std::size_t count) {
  std::vector<Bytes> carried;
  for (const Transfer& transfer : transfers) {
    const LinkFlow routed = flow(transfer);
    carried.resize(links_.size());
    for (const LinkUse& each : routed.route) carried[each.link] += transfer.size * each.share;
  }
  // Rounded, so that the order of a sum does not tell equal links apart.
  const auto rank = [&](std::size_t link) {
    return std::pair(-static_cast<float>((carried[link] / rates_[link]).value()), links_[link].kind);
  };
  std::vector<std::size_t> order(carried.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::size_t link) { return std::pair(rank(link), links_[link].owner); });
  std::vector<LinkLoad> loads;
  for (std::size_t at = 0; at < order.size() && carried[order[at]] > Bytes(); ++at) {
    const std::size_t link = order[at];
    if (at > 0 && rank(link) == rank(order[at - 1])) {
      ++loads.back().like_it;
      continue;
    }
    if (loads.size() == count) break;
    loads.push_back({name_of(links_[link]), carried[link], rates_[link]});
  }
  return loads;
}

BytesPerSecond Topology::rate_of(const Link& link) const {
  const Nvlink& nvlink = system_.nvlink;
  const ScaleOut& network = system_.scale_out;
  switch (link.kind) {
    case Kind::nvlink:
      return nvlink.link_bandwidth * std::popcount(plane_groups_[link.lane]);
    case Kind::mesh:
      return nvlink.gpu_bandwidth() / (system_.tray.gpus - 1);
    case Kind::trunk:
      return nvlink.link_bandwidth * std::popcount(plane_groups_[link.lane]) * system_.gpus_per_island() *
             live_trunk_share(system_, health_, link.owner / nvlink.islands);
    case Kind::nic:
      return nic_rate_;
    case Kind::leaf:
      return nic_rate_ * system_.trays_under_leaf() * system_.tray.gpus / network.rails /
             network.oversubscription;
    case Kind::host_lane:
      return system_.cpu.single_gpu_bandwidth;
    case Kind::host_link:
      return system_.cpu.gpu_link_bandwidth;
    case Kind::host_memory:
      break;
  }
  return system_.cpu.memory_bandwidth;
}

std::string Topology::name_of(const Link& link) const {
  const char* way = link.way == Way::out ? "out" : "in";
  switch (link.kind) {
    case Kind::nvlink:
      return fmt::format("GPU {} NVLinks {}, {}", link.owner, show_planes(plane_groups_[link.lane]), way);
    case Kind::mesh:
      return fmt::format("GPU {} link to GPU {}", link.owner,
                         link.owner - link.owner % system_.tray.gpus + link.lane);
    case Kind::trunk:
      return fmt::format("rack {} trunks {}, {}", link.owner, show_planes(plane_groups_[link.lane]), way);
    case Kind::nic:
      return fmt::format("GPU {} NIC, {}", link.owner, way);
    case Kind::leaf:
      return fmt::format("leaf {} of rail {}, uplinks {}", link.owner, link.lane, way);
    case Kind::host_lane:
      return fmt::format("GPU {} host link, {} the CPU", link.owner, link.way == Way::out ? "from" : "to");
    case Kind::host_link:
      return fmt::format("CPU {} links to its GPUs, {}", link.owner, way);
    case Kind::host_memory:
      break;
  }
  return fmt::format("CPU {} memory", link.owner);
}

}  // namespace racktwin
