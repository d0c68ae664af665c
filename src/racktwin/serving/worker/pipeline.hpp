#pragma once

#include <vector>

#include "racktwin/core/event_queue.hpp"
#include "racktwin/serving/worker/model.hpp"

namespace racktwin {

// The chunks of prefill that are on their way through a worker's stages. None overtakes another, and engines
// keep as many under way as there are stages.
class Pipeline {
 public:
  // `round` is the batch's price in an empty pipeline. Gives what it takes behind the earlier ones.
  Round enter(const WorkerModel& worker, const Batch& batch, Round round, Instant now);

 private:
  std::vector<Instant> exits_;  // of the latest rounds, oldest first
};

}  // namespace racktwin
