#pragma once

#include "racktwin/diagnostics/nccl_check.hpp"

namespace racktwin {

// The faults that would slow this collective, in the order of how well each explains the judged rows, of
// which there is at least one. A healthy log is within `noise` of what is expected of it.
std::vector<Suspect> rank_suspects(const System& system, Collective op, GroupSpan group,
                                   const std::vector<CheckedRow>& rows, double noise);

}  // namespace racktwin
