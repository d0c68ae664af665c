#pragma once

#include <optional>

#include "racktwin/fabric/coefficients.hpp"
#include "racktwin/fabric/fabric.hpp"
#include "racktwin/fabric/wires.hpp"

namespace racktwin {

// The closed forms of one collective, of a size above zero, among two or more ranks.
class CollectiveForms {
 public:
  CollectiveForms(const Wires& wires, const FabricCoefficients& coefficients, Collective op, Bytes size,
                  GroupSpan group);

  // Each is empty where the algorithm has no form for this operation and group.
  std::optional<TransferCost> nccl(Algorithm algorithm) const;
  std::optional<TransferCost> fused() const;

 private:
  // What an algorithm asks of the busiest links, at their peak rates.
  struct Workload {
    Seconds nvlink;
    Seconds nic;
  };

  std::optional<TransferCost> unhindered(Algorithm algorithm) const;
  TransferCost direct() const;
  TransferCost ring() const;
  std::optional<TransferCost> tree() const;
  TransferCost in_switch() const;
  TransferCost relayed(Algorithm algorithm, double hops, Seconds network_latency, Workload load,
                       double fill_us) const;
  Seconds tree_nic_time() const;
  double tree_fill_us() const;
  // From one domain to another, where that takes `usual_us` through one InfiniBand switch.
  Seconds network_hop(double usual_us) const;

  const Wires& wires_;
  const NcclCoefficients& nccl_;
  const FusedCoefficients& fused_;
  const NetworkCoefficients& network_;
  Collective op_;
  Bytes size_;
  WiredGroup group_;
};

}  // namespace racktwin
