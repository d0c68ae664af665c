#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "racktwin/fabric/network_kind.hpp"
#include "racktwin/io/coefficient.hpp"

// The fitted numbers of data/fabric. coefficients.cpp gives the meaning and the bounds of each.
namespace racktwin {

struct NcclCoefficients {
  double launch_us = 0;
  double flagged_hop_us = 0, flagged_share = 0;
  double ring_hop_us = 0, ring_share = 0, ring_fill_us = 0, pair_share = 0;
  double switch_us = 0, switch_rank_us = 0, switch_share = 0, switch_width_loss = 0, switch_fill_us = 0;
  double peer_us = 0, peer_share = 0, peer_fill_us = 0, peer_copy_share = 0;
};

struct FusedCoefficients {
  double one_shot_us = 0, one_shot_share = 0;
  double two_shot_us = 0, two_shot_share = 0;
  double doubling_us = 0;
};

struct CopyCoefficients {
  double latency_us = 0, share = 0, piece_us = 0;
};

// One direction of one expert-exchange kernel.
struct ExchangeCoefficients {
  double floor_us = 0, doubling_us = 0, hidden_share = 0;
  double share = 0, width_loss = 0, own_cost = 0, token_ns = 0;
};

enum class ExchangeKernel { one_sided, two_sided, low_latency, normal };
enum class Direction { dispatch, combine };
inline constexpr std::array<std::string_view, 4> kExchangeKernelNames{"one_sided", "two_sided",
                                                                      "deepep_low_latency", "deepep_normal"};
inline constexpr std::array<std::string_view, 2> kDirectionNames{"dispatch", "combine"};

// One generation of NVLink.
struct LinkCoefficients {
  NcclCoefficients nccl;
  FusedCoefficients fused;
  CopyCoefficients copy;
  // By ExchangeKernel, then by Direction. Only DeepEP's are sure to be there.
  std::array<std::optional<std::array<ExchangeCoefficients, 2>>, 4> exchange;
};

struct NetworkCoefficients {
  double hop_us = 0, share = 0, fill_us = 0;
  double tree_hop_us = 0, tree_fill_us = 0, relay_rank_us = 0, relay_share = 0;
  double peer_us = 0, alltoall_share = 0;
  double exchange_share = 0;
  // A file need not have those below.
  double tier_us = 0, tree_depth_loss = 0, incast_loss = 0;
  double straggler_loss = 0, low_latency_share = 0;
};

struct FabricCoefficients {
  LinkCoefficients link;
  NetworkCoefficients network;
  NetworkKind kind;
};

Coefficients<NcclCoefficients> nccl_coefficients();
Coefficients<FusedCoefficients> fused_coefficients();
Coefficients<ExchangeCoefficients> exchange_coefficients();
// Those that are fitted.
Coefficients<NetworkCoefficients> network_coefficients();

// A built-in name or a TOML file.
LinkCoefficients load_link_coefficients(const std::string& name_or_path);
NetworkCoefficients load_network_coefficients(const std::string& name_or_path);
FabricCoefficients load_fabric_coefficients(const System& system);

// The files that those read.
std::string to_toml(const LinkCoefficients& link);
std::string to_toml(const NetworkCoefficients& network);

}  // namespace racktwin
