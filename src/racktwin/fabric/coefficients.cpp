#include "racktwin/fabric/coefficients.hpp"

#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

using Nccl = NcclCoefficients;
using Fused = FusedCoefficients;
using Copy = CopyCoefficients;
using Exchange = ExchangeCoefficients;
using Network = NetworkCoefficients;

constexpr auto kNccl = std::to_array<Coefficient<Nccl>>({
    {"launch_us", &Nccl::launch_us, 2, 15, "starting and ending a kernel"},
    {"flagged_hop_us", &Nccl::flagged_hop_us, 0.3, 3,
     "a step of a ring or chain, with flags in the data (LL)"},
    {"flagged_share", &Nccl::flagged_share, 0.05, 0.5, "of the links' rate, with flags in the data"},
    {"ring_hop_us", &Nccl::ring_hop_us, 1, 15, "a step of a ring or chain in bulk (LL128, Simple)"},
    {"ring_share", &Nccl::ring_share, 0.5, 0.94, "of the links' rate, in bulk"},
    {"ring_fill_us", &Nccl::ring_fill_us, 0, 100, "pipeline fill of a ring"},
    {"pair_share", &Nccl::pair_share, 0.5, 1, "of those rates, for two ranks, which get fewer channels"},
    {"switch_us", &Nccl::switch_us, 10, 100, "latency of in-switch reduction (NVLS)"},
    {"switch_rank_us", &Nccl::switch_rank_us, 0, 1, "more for each rank"},
    {"switch_share", &Nccl::switch_share, 0.4, 0.94, "of the links' rate, in-switch"},
    {"switch_width_loss", &Nccl::switch_width_loss, 0, 0.2, "slowing for each doubling of ranks"},
    {"switch_fill_us", &Nccl::switch_fill_us, 0, 20, "pipeline fill for each rank, in-switch"},
    {"peer_us", &Nccl::peer_us, 0.05, 2, "posting a send and a receive for one peer"},
    {"peer_share", &Nccl::peer_share, 0.5, 0.94, "of the links' rate, peer to peer"},
    {"peer_fill_us", &Nccl::peer_fill_us, 0, 100, "pipeline fill, peer to peer"},
    {"peer_copy_share", &Nccl::peer_copy_share, 0.5, 2,
     "of the links' rate, for all copying, a rank's own part included"},
});

constexpr auto kFused = std::to_array<Coefficient<Fused>>({
    {"one_shot_us", &Fused::one_shot_us, 1.7, 10, "latency when each rank sends everything to all"},
    {"one_shot_share", &Fused::one_shot_share, 0.2, 0.94, "of the links' rate"},
    {"two_shot_us", &Fused::two_shot_us, 3.4, 30, "latency of a reduce-scatter and an all-gather"},
    {"two_shot_share", &Fused::two_shot_share, 0.2, 0.94, "of the links' rate"},
    {"doubling_us", &Fused::doubling_us, 0.1, 3, "more in each shot, for each doubling of ranks"},
});

constexpr auto kCopy = std::to_array<Coefficient<Copy>>({
    {"latency_us", &Copy::latency_us, 0.1, 20, "from one GPU to another"},
    {"share", &Copy::share, 0.1, 1, "of the links' rate, for the copy engines"},
    {"piece_us", &Copy::piece_us, 0, 100, "for each further piece of a scattered copy; assumed"},
});

constexpr auto kExchange = std::to_array<Coefficient<Exchange>>({
    {"floor_us", &Exchange::floor_us, 3, 80, "launches and barriers"},
    {"doubling_us", &Exchange::doubling_us, 0, 6, "more for each doubling of ranks"},
    {"hidden_share", &Exchange::hidden_share, 0, 1, "of that latency, during which data moves"},
    {"share", &Exchange::share, 0.1, 0.94, "of the links' rate"},
    {"width_loss", &Exchange::width_loss, 0, 0.2, "slowing for each doubling of ranks"},
    {"own_cost", &Exchange::own_cost, 0, 1, "a copy that stays on its rank, over one that is sent"},
    {"token_ns", &Exchange::token_ns, 0, 200, "sorting or summing one token"},
});

constexpr auto kNetwork = std::to_array<Coefficient<Network>>({
    {"hop_us", &Network::hop_us, 2, 20, "from one domain to another, through NCCL's proxy thread"},
    {"share", &Network::share, 0.5, 0.98, "of the NIC's rate, in rings, trees and single sends"},
    {"fill_us", &Network::fill_us, 0, 500, "more pipeline fill, for a ring or an all-to-all"},
    {"tree_hop_us", &Network::tree_hop_us, 2, 60, "a level of a tree, with its reduction"},
    {"tree_fill_us", &Network::tree_fill_us, 0, 50,
     "more pipeline fill in a tree, for each rank of a domain"},
    {"relay_rank_us", &Network::relay_rank_us, 0, 5,
     "for each rank of a domain, between its switches and its NICs"},
    {"relay_share", &Network::relay_share, 0.5, 1, "of the in-switch rate, while also feeding the NICs"},
    {"peer_us", &Network::peer_us, 0.1, 5, "posting a send and a receive for one peer"},
    {"alltoall_share", &Network::alltoall_share, 0.3, 0.98,
     "of the NIC's rate, in an all-to-all with few peers"},
    {"exchange_share", &Network::exchange_share, 0.3, 0.98,
     "of the NIC's rate, in an exchange that forwards tokens"},
    {"tier_us", &Network::tier_us, 0, 5, "more in a hop, for each tier of switches above the leaves"},
    {"tree_depth_loss", &Network::tree_depth_loss, 0, 0.5,
     "slowing of the switches' relay to a tree, for each doubling of domains beyond 2"},
    {"incast_loss", &Network::incast_loss, 0, 0.3,
     "slowing of an all-to-all, for each doubling of remote peers beyond 8"},
    {"straggler_loss", &Network::straggler_loss, 0, 0.5,
     "waiting for the slowest rank, for each doubling of ranks beyond 288; assumed"},
    {"low_latency_share", &Network::low_latency_share, 0.3, 0.98,
     "of the NIC's rate, in DeepEP's low-latency mode; assumed, from all-to-alls of 8 to 64 peers"},
});
constexpr std::size_t kNetworkRequired = 10;
constexpr std::size_t kNetworkAssumed = 2;

constexpr std::string_view kHeading = "# Written by racktwin-fit-fabric. See docs/fabric.md.\nformat = 1\n";

}  // namespace

Coefficients<NcclCoefficients> nccl_coefficients() {
  return kNccl;
}

Coefficients<FusedCoefficients> fused_coefficients() {
  return kFused;
}

Coefficients<ExchangeCoefficients> exchange_coefficients() {
  return kExchange;
}

Coefficients<NetworkCoefficients> network_coefficients() {
  return std::span(kNetwork).first(kNetwork.size() - kNetworkAssumed);
}

LinkCoefficients load_link_coefficients(const std::string& name_or_path) {
  const Settings file = open_settings("fabric", "set of fabric coefficients", name_or_path);
  LinkCoefficients link{.nccl = read_coefficients<Nccl>(file.table("nccl"), kNccl),
                        .fused = read_coefficients<Fused>(file.table("fused"), kFused),
                        .copy = read_coefficients<Copy>(file.table("copy"), kCopy),
                        .exchange = {}};
  for (std::size_t kernel = 0; kernel < link.exchange.size(); ++kernel) {
    const bool may_lack = static_cast<ExchangeKernel>(kernel) < ExchangeKernel::low_latency;
    if (may_lack && !file.has(kExchangeKernelNames[kernel])) continue;
    const Settings table = file.table(kExchangeKernelNames[kernel]);
    link.exchange[kernel] = {read_coefficients<Exchange>(table.table(kDirectionNames[0]), kExchange),
                             read_coefficients<Exchange>(table.table(kDirectionNames[1]), kExchange)};
  }
  file.reject_unknown_keys();
  return link;
}

NetworkCoefficients load_network_coefficients(const std::string& name_or_path) {
  const Settings file = open_settings("fabric", "set of fabric coefficients", name_or_path);
  const Settings table = file.table("network");
  auto network = read_coefficients<Network>(table, std::span(kNetwork).first(kNetworkRequired));
  network.low_latency_share = network.alltoall_share;
  for (const auto& each : std::span(kNetwork).subspan(kNetworkRequired)) {
    if (table.has(each.key)) network.*each.member = table.number(each.key, each.least, each.most);
  }
  file.reject_unknown_keys();
  return network;
}

FabricCoefficients load_fabric_coefficients(const System& system) {
  return {.link = with_origin(system.name + ": nvlink.coefficients",
                              [&] { return load_link_coefficients(system.nvlink.coefficients); }),
          .network = with_origin(system.name + ": scale_out.coefficients",
                                 [&] { return load_network_coefficients(system.scale_out.coefficients); }),
          .kind = load_network_kind(system)};
}

std::string to_toml(const LinkCoefficients& link) {
  std::string text =
      fmt::format("{}\n[nccl]\n{}\n[fused]\n{}\n[copy]\n{}", kHeading, write_coefficients(link.nccl, kNccl),
                  write_coefficients(link.fused, kFused), write_coefficients(link.copy, kCopy));
  for (std::size_t kernel = 0; kernel < link.exchange.size(); ++kernel) {
    const auto& directions = link.exchange[kernel];
    if (!directions) continue;
    for (std::size_t direction = 0; direction < kDirectionNames.size(); ++direction) {
      text += fmt::format("\n[{}.{}]\n{}", kExchangeKernelNames[kernel], kDirectionNames[direction],
                          write_coefficients((*directions)[direction], kExchange));
    }
  }
  return text;
}

std::string to_toml(const NetworkCoefficients& network) {
  return fmt::format("{}\n[network]\n{}", kHeading, write_coefficients(network, kNetwork));
}

}  // namespace racktwin
