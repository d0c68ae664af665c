#pragma once

#include <vector>

#include "racktwin/fabric/fabric.hpp"
#include "racktwin/fabric/topology.hpp"

namespace racktwin {

// The GPUs of a group's ranks, domain by domain. No domain is empty.
using RankPlaces = std::vector<std::vector<int>>;

// Who sends how much to whom in a collective, with its steps run together, as a full pipeline does. An
// all-to-all and a direct all-reduce have a transfer for each pair of ranks.
std::vector<Transfer> collective_traffic(Collective op, Algorithm algorithm, Bytes size,
                                         const RankPlaces& places);

}  // namespace racktwin
