#include "racktwin/fabric/fabric.hpp"

#include <initializer_list>

#include "racktwin/fabric/collective_forms.hpp"
#include "racktwin/fabric/exchange_forms.hpp"

namespace racktwin {
namespace {

// The largest groups in the measurements.
constexpr int kWidestFused = 8;
constexpr int kWidestDomain = 72;

bool moves_nothing(Bytes size, GroupSpan group) {
  return group.ranks <= 1 || size <= Bytes();
}

bool moves_nothing(const ExpertExchange& exchange) {
  return exchange.top_k <= 0 || moves_nothing(exchange.bytes_per_token * exchange.tokens, exchange.group);
}

TransferCost fastest_of(const CollectiveForms& forms, std::initializer_list<Algorithm> algorithms) {
  std::optional<TransferCost> best;
  for (const Algorithm algorithm : algorithms) {
    const auto cost = forms.nccl(algorithm);
    if (cost && (!best || cost->time < best->time)) best = cost;
  }
  return best.value_or(TransferCost());
}

std::string_view unmeasured_span(const Wires& wires, GroupSpan group) {
  const int inside = std::min(group.ranks, group.per_domain);
  if (inside > wires.gpus_per_island)
    return "NVLink between racks was not measured: its added latency is a guess";
  if (inside > kWidestDomain) return "no NVLink domain of more than 72 GPUs was measured";
  if (group.ranks > std::int64_t{kMostMeasuredDomains} * inside)
    return "no collective over more than four domains was measured: what scale costs is extrapolated, and "
           "stragglers and hash collisions are assumed";
  return {};
}

TransferCost labelled(TransferCost cost, const Wires& wires, Collective op, GroupSpan group) {
  if (wires.mesh_peers > 0)
    cost.assumption =
        "no collective was measured on a mesh: NVLink's latencies and shares of the links' rate stand in";
  if (!wires.is_network_measured && group.crosses_domains())
    cost.assumption =
        "no collective was measured on this kind of network: the delays of Amazon's EFA stand in";
  if (cost.assumption.empty()) cost.assumption = unmeasured_span(wires, group);
  if (cost.assumption.empty() && cost.algorithm == Algorithm::in_switch && op != Collective::all_reduce)
    cost.assumption =
        "in-switch all_gather and reduce_scatter were not measured: they take the all_reduce's latency and "
        "rate";
  if (cost.assumption.empty() && (op == Collective::broadcast || op == Collective::sendrecv))
    cost.assumption =
        "broadcast and sendrecv were not measured: they take the rates of all_gather and alltoall";
  return cost;
}

}  // namespace

struct Fabric::Model {
  Wires wires;
  FabricCoefficients coefficients;

  TransferCost exchange(const ExpertExchange& exchange, Direction direction) const {
    if (moves_nothing(exchange)) return {};
    return labelled(exchange_cost(wires, coefficients, exchange, direction), wires, Collective::alltoall,
                    exchange.group);
  }
};

Fabric::Fabric(const System& system, const Health& health)
    : Fabric(system, health, load_fabric_coefficients(system)) {}

Fabric::Fabric(const System& system, const Health& health, const FabricCoefficients& coefficients)
    : model_(std::make_shared<const Model>(Model{Wires(system, health, coefficients.kind), coefficients})) {}

TransferCost Fabric::collective(Collective op, Bytes size, GroupSpan group, Caller caller) const {
  if (moves_nothing(size, group)) return {};
  const CollectiveForms forms(model_->wires, model_->coefficients, op, size, group);
  TransferCost best = fastest_of(forms, {Algorithm::direct, Algorithm::ring, Algorithm::tree,
                                         Algorithm::in_switch, Algorithm::hierarchical});
  if (const auto fused = caller == Caller::engine ? forms.fused() : std::nullopt;
      fused && fused->time < best.time) {
    best = *fused;
    if (group.ranks > kWidestFused && op == Collective::all_reduce)
      best.assumption = "no fused all-reduce over more than 8 GPUs was measured";
  }
  return labelled(best, model_->wires, op, group);
}

std::optional<TransferCost> Fabric::collective_by(Algorithm algorithm, Collective op, Bytes size,
                                                  GroupSpan group) const {
  if (moves_nothing(size, group))
    return TransferCost{.time = {}, .latency = {}, .wire_bound = {}, .algorithm = algorithm};
  const auto cost = CollectiveForms(model_->wires, model_->coefficients, op, size, group).nccl(algorithm);
  if (!cost) return std::nullopt;
  return labelled(*cost, model_->wires, op, group);
}

TransferCost Fabric::collective_without_switch(Collective op, Bytes size, GroupSpan group) const {
  if (moves_nothing(size, group)) return {};
  const CollectiveForms forms(model_->wires, model_->coefficients, op, size, group);
  return labelled(fastest_of(forms, {Algorithm::direct, Algorithm::ring, Algorithm::tree}), model_->wires, op,
                  group);
}

TransferCost Fabric::dispatch(const ExpertExchange& exchange) const {
  return model_->exchange(exchange, Direction::dispatch);
}

TransferCost Fabric::combine(const ExpertExchange& exchange) const {
  return model_->exchange(exchange, Direction::combine);
}

TransferCost Fabric::send(Bytes size, bool crosses_domains, std::int64_t pieces) const {
  if (size <= Bytes()) return {};
  const CopyCoefficients& copy = model_->coefficients.link.copy;
  const NetworkCoefficients& network = model_->coefficients.network;
  const double further_pieces = static_cast<double>(std::max<std::int64_t>(pieces, 1) - 1);
  const Seconds latency = (crosses_domains ? model_->wires.nic_latency : copy.latency_us * kMicrosecond) +
                          further_pieces * copy.piece_us * kMicrosecond;
  const Seconds wire_bound =
      size / (crosses_domains ? model_->wires.nic_rate(1) : model_->wires.nvlink_among(2));
  return {.time = latency + wire_bound / (crosses_domains ? network.share : copy.share),
          .latency = latency,
          .wire_bound = wire_bound,
          .assumption = pieces > 1 ? "the time for each piece of a scattered copy is a guess" : ""};
}

Bytes bytes_sent(Collective op, Algorithm algorithm, Bytes size, int ranks) {
  if (ranks <= 1) return {};
  const double n = ranks;
  const bool by_switch = algorithm == Algorithm::in_switch || algorithm == Algorithm::hierarchical;
  switch (op) {
    case Collective::all_reduce:
      if (algorithm == Algorithm::direct) return size * (n * (n - 1));
      return size * (by_switch ? n + 1 : 2 * (n - 1));
    case Collective::all_gather:
    case Collective::broadcast:
      return by_switch ? size : size * (n - 1);
    case Collective::reduce_scatter:
      return size * (by_switch ? n : n - 1);
    case Collective::alltoall:
      return size * (n - 1);
    case Collective::sendrecv:
      break;
  }
  return size * n;
}

}  // namespace racktwin
