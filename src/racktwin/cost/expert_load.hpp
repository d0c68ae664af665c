#pragma once

#include "racktwin/cost/kernel_shapes.hpp"

namespace racktwin {

// `experts` spread over `ranks` in `slots_per_rank` slots each. Spare slots hold replicas of popular experts.
struct ExpertSpread {
  int experts = 0;
  int top_k = 0;
  int ranks = 1;
  int slots_per_rank = 0;
  // The coefficient of variation of the experts' popularity. 0 is uniform random routing.
  double skew = 0;
};

// The expected load on the busiest rank when the group routes `tokens`.
ExpertLoad busiest_rank_load(const ExpertSpread& spread, double tokens);

}  // namespace racktwin
