#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "racktwin/hardware/system.hpp"
#include "racktwin/io/coefficient.hpp"

namespace racktwin {

// How one kind of scale-out network differs from InfiniBand: a file in data/networks.
struct NetworkKind {
  double delay_ratio = 1;
  // Slowing for each doubling of leaf switches beyond four, where flows are hashed onto the same uplinks.
  double collision_loss = 0;
  BytesPerSecond most_per_gpu = {};  // one way; zero where the kind sets no limit
  bool is_measured = true;
  std::vector<std::string> other_names = {};

  // One way, for each GPU.
  BytesPerSecond gpu_bandwidth(const ScaleOut& network) const;
};

// Those that are fitted.
Coefficients<NetworkKind> network_kind_coefficients();

// A built-in name or a TOML file.
NetworkKind load_network_kind(const std::string& name_or_path);
NetworkKind load_network_kind(const System& system);
std::string to_toml(const NetworkKind& kind);

// The built-in kind that a description such as "GPUDirect-TCPXO" or "NDR IB" names, or else "other".
std::string network_kind_in(std::string_view description);

}  // namespace racktwin
