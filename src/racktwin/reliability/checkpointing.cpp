#include "racktwin/reliability/checkpointing.hpp"

#include <cmath>

namespace racktwin {

Seconds best_checkpoint_interval(const CheckpointCosts& costs) {
  const Seconds mean = costs.mean_time_between_stops;
  const double half_share = costs.checkpoint / (2 * mean);
  if (half_share >= 1) return mean;
  const double root = std::sqrt(half_share);
  return 2 * mean * root * (1 + root / 3 + half_share / 9) - costs.checkpoint;
}

double effective_time_ratio(const CheckpointCosts& costs, Seconds interval) {
  const Seconds mean = costs.mean_time_between_stops;
  const double up_share = std::exp(-(costs.restart / mean));
  const double cycle = (interval + costs.checkpoint) / mean;
  // Checkpoints that cost nothing are written all the time, and only restarts are lost.
  if (cycle == 0) return up_share;
  return up_share * (interval / mean) / std::expm1(cycle);
}

}  // namespace racktwin
