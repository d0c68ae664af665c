#pragma once

#include <span>
#include <vector>

#include "racktwin/core/units.hpp"

// A flow-level simulator. At every moment the flows under way have their max-min fair rates: none could go
// faster without slowing one that is no faster.
namespace racktwin {

// A link that carries `share` of a flow's bytes. A flow striped over parallel links has a share on each.
struct LinkUse {
  int link = 0;
  double share = 1;
};

struct LinkFlow {
  Bytes size;
  std::vector<LinkUse> route;
  Seconds latency = {};  // before its first byte
  Seconds start = {};
};

// When each flow ends, given each link's rate. Ends within 0.1% of each other count as one. Throws
// Infeasible, and names a flow, if one never can.
std::vector<Seconds> simulate_flows(std::span<const BytesPerSecond> link_rates,
                                    std::span<const LinkFlow> flows);

}  // namespace racktwin
