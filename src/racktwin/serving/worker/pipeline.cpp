#include "racktwin/serving/worker/pipeline.hpp"

#include <algorithm>

namespace racktwin {

Round Pipeline::enter(const WorkerModel& worker, const Batch& batch, Round round, Instant now) {
  const int stages = worker.layout().pp;
  if (stages == 1 || batch.prefill_tokens <= 0) return round;
  exits_.resize(stages, now);
  const Seconds until_exit =
      std::max(round.period + round.drain, (exits_.back() - now) + round.work.slowest_stage);
  exits_.erase(exits_.begin());
  exits_.push_back(now + until_exit);
  if (worker.role() == WorkerRole::prefill) {
    round.period = std::max(round.period, exits_.front() - now);
  } else if (batch.prefill_ending > 0) {
    round.period = until_exit;
  }
  round.drain = std::max(Seconds(), until_exit - round.period);
  return round;
}

}  // namespace racktwin
