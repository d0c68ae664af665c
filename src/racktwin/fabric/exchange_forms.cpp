// A kernel has a latency, for its launches and barriers, of which a share h can hide the moving of data:
//
//   time = (1 - h) * latency + hypot(h * latency, stream)
//   stream = tokens * token_time + (sent + own_cost * kept) * (1 + width_loss * log2(ranks)) / (share * rate)
//
// Across domains the NIC streams at the same time, and the slower of the two counts.
#include "racktwin/fabric/exchange_forms.hpp"

#include <cmath>

namespace racktwin {
namespace {

// DeepEP's normal mode waits for the host, so it cannot run in a CUDA graph and decode steps do not use it.
constexpr double kMostDecodeTokens = 256;

// Copies of one token that a rank handles, on average.
struct Copies {
  double kept;
  double over_nvlink;
  double over_nic;
};

Copies count_copies(const ExpertExchange& exchange, const WiredGroup& group, ExchangeKernel kernel) {
  const auto reached = [&](int places) {
    return exchange.spread_routing ? std::min(places, exchange.top_k)
                                   : places_reached(places, exchange.top_k);
  };
  if (kernel == ExchangeKernel::low_latency) {
    const double each = 1.0 * exchange.top_k / group.ranks;
    return {.kept = each,
            .over_nvlink = each * (group.inside - 1),
            .over_nic = each * (group.ranks - group.fewest)};
  }
  const double all = reached(group.ranks);
  // A token crosses once to each domain, and fans out over NVLink from the GPU where it lands.
  const double crossings =
      group.domains > 1 ? reached(group.domains) * (group.domains - 1) / group.domains : 0;
  return {.kept = all / group.inside, .over_nvlink = all - all / group.inside, .over_nic = crossings};
}

std::string_view unmeasured_exchange(const WiredGroup& group, ExchangeKernel kernel) {
  constexpr int kWidestLowLatency = 8;
  if (group.domains > 1)
    return "no small expert exchange was measured across domains: its latency is that inside one plus two "
           "assumed network hops";
  if (kernel == ExchangeKernel::low_latency && group.ranks > kWidestLowLatency)
    return "DeepEP's low-latency mode was not measured on more than 8 GPUs";
  return {};
}

TransferCost kernel_cost(const ExchangeCoefficients& fitted, const NetworkCoefficients& network,
                         const WiredGroup& group, const ExpertExchange& exchange, ExchangeKernel kernel) {
  const Copies copies = count_copies(exchange, group, kernel);
  const Bytes copy = exchange.bytes_per_token * exchange.tokens * std::max(1.0, exchange.receive_ratio);
  const Seconds nvlink_copy = copy / group.nvlink_to_all;
  const Seconds nic = copies.over_nic * copy / group.nic_to_all;
  const double doublings = std::log2(group.inside);
  const Seconds over_nvlink = exchange.tokens * fitted.token_ns * kNanosecond +
                              (copies.over_nvlink + fitted.own_cost * copies.kept) * nvlink_copy *
                                  (1 + fitted.width_loss * doublings) / fitted.share;
  const double nic_share =
      kernel == ExchangeKernel::low_latency ? network.low_latency_share : network.exchange_share;
  const Seconds stream = std::max(over_nvlink, nic * group.collisions / nic_share);

  Seconds latency = (fitted.floor_us + fitted.doubling_us * doublings) * kMicrosecond;
  const Seconds hidden = fitted.hidden_share * latency;
  // The data goes one way, and a signal that it has arrived follows.
  latency += 2 * (group.trunk_latency + group.nic_latency);
  return {.time = latency - hidden + overlapped(hidden, stream),
          .latency = latency,
          .wire_bound = std::max(copies.over_nvlink * nvlink_copy, nic),
          .algorithm = group.domains > 1 && kernel == ExchangeKernel::normal ? Algorithm::hierarchical
                                                                             : Algorithm::direct,
          .assumption = unmeasured_exchange(group, kernel)};
}

}  // namespace

double places_reached(int places, int top_k) {
  double missed = 1;
  double factor = 1 - 1.0 / places;
  for (auto power = static_cast<unsigned>(top_k); power != 0; power /= 2, factor *= factor) {
    if (power % 2 == 1) missed *= factor;
  }
  return places * (1 - missed);
}

TransferCost exchange_cost(const Wires& wires, const FabricCoefficients& coefficients,
                           const ExpertExchange& exchange, Direction direction) {
  const WiredGroup group(wires, exchange.group);
  const auto by = [&](ExchangeKernel kernel, const ExpertExchange& moved) -> std::optional<TransferCost> {
    const auto& fitted = coefficients.link.exchange[static_cast<std::size_t>(kernel)];
    if (!fitted) return std::nullopt;
    return kernel_cost((*fitted)[static_cast<std::size_t>(direction)], coefficients.network, group, moved,
                       kernel);
  };
  const ExchangeLibrary library = exchange.library;
  if (group.domains == 1 && library < ExchangeLibrary::deepep) {
    const bool one_sided = library == ExchangeLibrary::one_sided;
    if (const auto cost = by(one_sided ? ExchangeKernel::one_sided : ExchangeKernel::two_sided, exchange))
      return *cost;
  }
  const auto deepep = [&](ExchangeKernel mode, const ExpertExchange& moved) {
    return by(mode, moved).value_or(TransferCost());
  };
  if (library == ExchangeLibrary::deepep_normal) return deepep(ExchangeKernel::normal, exchange);
  const TransferCost low_latency = deepep(ExchangeKernel::low_latency, exchange);
  if (library == ExchangeLibrary::deepep_low_latency || exchange.tokens <= kMostDecodeTokens)
    return low_latency;
  TransferCost normal = deepep(ExchangeKernel::normal, exchange);
  if (low_latency.time <= normal.time) return low_latency;
  // One token more must not make the exchange faster, or a search would pad its batches.
  ExpertExchange at_limit = exchange;
  at_limit.tokens = kMostDecodeTokens;
  normal.time = std::max(normal.time, deepep(ExchangeKernel::low_latency, at_limit).time);
  return normal;
}

}  // namespace racktwin
