// Every algorithm takes
//
//   time = latency + stream + sqrt(fill * stream)
//
// where `stream` is the bytes on the busiest link over the share of its rate that the kernel attains. The
// root is what a pipeline loses in filling when its chunks are of the best size: k chunks cost
// k * overhead + stream / k more, which is least at 2 * sqrt(overhead * stream).
// The steps and hops of each algorithm follow NCCL's tuning model (src/graph/tuning.cc, version 2.30).
#include "racktwin/fabric/collective_forms.hpp"

#include <bit>
#include <cmath>

namespace racktwin {
namespace {

// NVIDIA reports no gain from the switch's reduction in smaller groups.
constexpr int kFewestForSwitch = 5;
// The fewest remote peers in a measured all-to-all, which ran at the rate of a ring.
constexpr int kPeersWithoutIncast = 8;

Seconds pipelined(Seconds stream, double fill_us) {
  return stream + Seconds(std::sqrt((fill_us * kMicrosecond).value() * stream.value()));
}

int tree_levels(int leaves) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(leaves - 1)));
}

bool is_peer_to_peer(Collective op) {
  return op == Collective::alltoall || op == Collective::sendrecv;
}

TransferCost faster(const TransferCost& a, const TransferCost& b) {
  return b.time < a.time ? b : a;
}

}  // namespace

CollectiveForms::CollectiveForms(const Wires& wires, const FabricCoefficients& coefficients, Collective op,
                                 Bytes size, GroupSpan group)
    : wires_(wires),
      nccl_(coefficients.link.nccl),
      fused_(coefficients.link.fused),
      network_(coefficients.network),
      op_(op),
      size_(size),
      group_(wires, group) {}

std::optional<TransferCost> CollectiveForms::nccl(Algorithm algorithm) const {
  std::optional<TransferCost> cost = unhindered(algorithm);
  if (cost && group_.domains > 1) {
    // Each step waits for the slowest rank, whose lag grows with the logarithm of their number.
    const double waiting = 1 + network_.straggler_loss * doublings_beyond(group_.ranks, kMostMeasuredRanks);
    cost->time *= waiting;
    cost->latency *= waiting;
  }
  return cost;
}

Seconds CollectiveForms::network_hop(double usual_us) const {
  return (usual_us * wires_.delay_ratio + group_.upper_tiers * network_.tier_us) * kMicrosecond;
}

std::optional<TransferCost> CollectiveForms::unhindered(Algorithm algorithm) const {
  if (is_peer_to_peer(op_) != (algorithm == Algorithm::direct)) return std::nullopt;
  const bool has_switch = wires_.mesh_peers == 0 && group_.inside >= kFewestForSwitch &&
                          op_ != Collective::broadcast &&
                          wires_.nvlink_shared_by(group_.inside) > BytesPerSecond();
  switch (algorithm) {
    case Algorithm::direct:
      return direct();
    case Algorithm::ring:
      return ring();
    case Algorithm::tree:
      return tree();
    case Algorithm::in_switch:
      if (has_switch && group_.domains == 1) return in_switch();
      break;
    case Algorithm::hierarchical:
      if (has_switch && group_.domains > 1 && op_ == Collective::all_reduce) return in_switch();
      break;
  }
  return std::nullopt;
}

TransferCost CollectiveForms::direct() const {
  const bool to_all = op_ == Collective::alltoall;
  const Bytes part = to_all ? size_ / group_.ranks : size_;
  const int near_peers = to_all ? group_.inside - 1 : std::min(1, group_.inside - 1);
  const int far_peers = to_all ? group_.ranks - group_.fewest : std::min(1, group_.domains - 1);
  const Workload load{
      .nvlink = part * near_peers / (to_all ? group_.nvlink_to_all : wires_.nvlink_to_next(2)),
      .nic = part * far_peers / (to_all ? group_.nic_to_all : group_.nic_to_next)};
  const Seconds copying = to_all ? (load.nvlink + part / wires_.nvlink) / nccl_.peer_copy_share : Seconds();
  Seconds latency = (nccl_.launch_us + near_peers * nccl_.peer_us) * kMicrosecond + group_.trunk_latency;
  Seconds moving = pipelined(std::max(load.nvlink / nccl_.peer_share, copying), nccl_.peer_fill_us);
  if (group_.domains > 1) {
    latency +=
        network_hop(network_.hop_us) + far_peers * network_.peer_us * wires_.delay_ratio * kMicrosecond;
    // The more peers send to a NIC, the more often several do so at once, and queue or are told to slow down.
    const double incast = 1 + network_.incast_loss * doublings_beyond(far_peers, kPeersWithoutIncast);
    const double share = to_all ? network_.alltoall_share / incast : network_.share;
    moving = std::max(moving, pipelined(load.nic * group_.collisions / share, network_.fill_us));
  }
  return {latency + moving, latency, std::max(load.nvlink, load.nic), Algorithm::direct};
}

// A ring or a chain of `hops` steps, by the faster protocol: flags in the data, or bulk behind fences.
TransferCost CollectiveForms::relayed(Algorithm algorithm, double hops, Seconds network_latency,
                                      Workload load, double fill_us) const {
  const double passes = op_ == Collective::all_reduce ? 2 : 1;
  const Seconds fixed =
      nccl_.launch_us * kMicrosecond + network_latency + passes * (group_.islands - 1) * group_.trunk_latency;
  const Seconds wire_bound = std::max(load.nvlink, load.nic);
  const Seconds nvlink = load.nvlink / (group_.ranks == 2 ? nccl_.pair_share : 1);
  const Seconds nic = load.nic * group_.collisions / network_.share;
  // Half of the flagged protocol's bytes are flags.
  const Seconds flagged_steps = hops * nccl_.flagged_hop_us * kMicrosecond;
  const Seconds flagged = flagged_steps + pipelined(std::max(nvlink / nccl_.flagged_share, 2 * nic), fill_us);
  // In bulk a step's fence is waited for while the next chunk moves.
  const Seconds bulk_steps = hops * nccl_.ring_hop_us * kMicrosecond;
  const Seconds bulk = overlapped(
      bulk_steps, pipelined(std::max(nvlink / nccl_.ring_share, nic), nccl_.ring_fill_us + fill_us));
  return faster({fixed + flagged, fixed + flagged_steps, wire_bound, algorithm},
                {fixed + bulk, fixed + bulk_steps, wire_bound, algorithm});
}

// There is a ring for each NIC, so a domain's traffic to the next spreads over all of them.
TransferCost CollectiveForms::ring() const {
  const double passes = op_ == Collective::all_reduce ? 2 : 1;
  const double steps = passes * (group_.ranks - 1);
  const Bytes sent = op_ == Collective::broadcast ? size_ : size_ * steps / group_.ranks;
  const bool crosses = group_.domains > 1;
  // A rank sends by its NIC in the one ring that leaves the domain through it.
  const double by_nvlink = crosses && group_.fewest == group_.inside ? 1 - 1.0 / group_.inside : 1;
  const Workload load{.nvlink = by_nvlink * sent / wires_.nvlink_to_next(group_.inside),
                      .nic = crosses ? sent / group_.fewest / group_.nic_to_next : Seconds()};
  const double crossings = passes * (group_.domains - 1);
  return relayed(Algorithm::ring, steps - crossings, crossings * network_hop(network_.hop_us), load,
                 crosses ? network_.fill_us : 0);
}

// Two binary trees over the domains carry half of the buffer each. The busiest domain sends its halves up
// both and down to two children in one: 2 buffers, or 1.5 among three domains and 1 between two.
Seconds CollectiveForms::tree_nic_time() const {
  if (group_.domains == 1) return {};
  return size_ * std::min(2.0, group_.domains / 2.0) / group_.fewest / group_.nic_to_next;
}

// A tree is full once each of its levels holds a chunk from each rank of a domain.
double CollectiveForms::tree_fill_us() const {
  return group_.inside * std::log2(group_.domains) * network_.tree_fill_us;
}

std::optional<TransferCost> CollectiveForms::tree() const {
  if (group_.domains == 1) return std::nullopt;
  const Seconds descent = tree_levels(group_.domains) * network_hop(network_.tree_hop_us);
  if (op_ == Collective::all_reduce) {
    // Inside a domain the tree is a chain, whose middle ranks pass the buffer on in both directions.
    const Workload load{
        .nvlink = size_ * std::min(2, group_.inside - 1) / wires_.nvlink_to_next(group_.inside),
        .nic = tree_nic_time()};
    return relayed(Algorithm::tree, 2.0 * (group_.inside - 1), 2 * descent, load, tree_fill_us());
  }
  if (group_.inside > 1 || op_ == Collective::broadcast) return std::nullopt;
  // NCCL's parallel aggregated trees, for one rank in each domain.
  const Workload load{.nvlink = {}, .nic = size_ * (group_.ranks - 1) / group_.ranks / group_.nic_to_all};
  return relayed(Algorithm::tree, 0, descent, load, tree_fill_us());
}

// The switches reduce and multicast inside each domain, and trees join the domains.
TransferCost CollectiveForms::in_switch() const {
  const double ranks = group_.inside;
  const Bytes busiest = op_ == Collective::all_reduce ? size_ * (1 + 1 / ranks) : size_;
  const Workload load{.nvlink = busiest / wires_.nvlink_shared_by(group_.inside), .nic = tree_nic_time()};
  Seconds latency =
      (nccl_.switch_us + ranks * nccl_.switch_rank_us) * kMicrosecond + 2 * group_.trunk_latency;
  Seconds stream = load.nvlink * (1 + nccl_.switch_width_loss * std::log2(ranks)) / nccl_.switch_share;
  double fill_us = ranks * nccl_.switch_fill_us;
  if (group_.domains > 1) {
    latency += 2 * tree_levels(group_.domains) * network_hop(network_.tree_hop_us) +
               ranks * network_.relay_rank_us * kMicrosecond;
    // Inner domains also sum and pass on their children's chunks, and each level waits for the later child.
    const double relaying = 1 + network_.tree_depth_loss * doublings_beyond(group_.domains, 2);
    stream =
        std::max(stream * relaying / network_.relay_share, load.nic * group_.collisions / network_.share);
    fill_us += tree_fill_us();
  }
  return TransferCost{latency + pipelined(stream, fill_us), latency, std::max(load.nvlink, load.nic),
                      group_.domains > 1 ? Algorithm::hierarchical : Algorithm::in_switch};
}

// Engines write straight into their peers' memory: in one shot, or as a reduce-scatter and an all-gather.
std::optional<TransferCost> CollectiveForms::fused() const {
  if (group_.domains > 1 || (op_ != Collective::all_reduce && op_ != Collective::alltoall))
    return std::nullopt;
  const Seconds widening =
      fused_.doubling_us * std::log2(group_.ranks / 2.0) * kMicrosecond + group_.trunk_latency;
  const auto in_shots = [&](int shots, double latency_us, Bytes sent, double share, Algorithm algorithm) {
    const Seconds latency = latency_us * kMicrosecond + shots * widening;
    const Seconds wire_bound = sent / group_.nvlink_to_all;
    return TransferCost{latency + wire_bound / share, latency, wire_bound, algorithm};
  };
  const Bytes others = size_ * (group_.ranks - 1) / group_.ranks;
  if (op_ == Collective::alltoall)
    return in_shots(1, fused_.one_shot_us, others, fused_.two_shot_share, Algorithm::direct);
  // Two shots send a ring's bytes, without its steps.
  return faster(
      in_shots(1, fused_.one_shot_us, others * group_.ranks, fused_.one_shot_share, Algorithm::direct),
      in_shots(2, fused_.two_shot_us, 2 * others, fused_.two_shot_share, Algorithm::ring));
}

}  // namespace racktwin
