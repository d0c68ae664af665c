#pragma once

#include <algorithm>

#include "racktwin/serving/worker/worker.hpp"

namespace racktwin {

// The way from a client to one worker's scheduler.
class Intake {
 public:
  // When the scheduler will see a prompt that is sent now. Prompts are tokenised one at a time. A busy
  // scheduler has launched steps ahead, and one that is decoding lets prompts gather for some steps.
  Instant seen_at(const Worker& worker, int tokens, Instant now) {
    const WorkerModel& model = worker.model();
    free_ = std::max(now, free_) + model.intake_time(tokens);
    const Instant arrived = free_ + model.transit_time();
    if (!worker.step()) return arrived;
    const Seconds period = worker.step()->round.period;
    const Instant ready = arrived + model.timing().lookahead_steps * period;
    if (ready > gathered_ && worker.step()->batch.prefill_tokens == 0)
      gathered_ = ready + model.gather_steps(worker.step()->decoding) * period;
    return std::max(ready, gathered_);
  }

  Instant free_at() const { return free_; }
  // Forgets the prompts that it would have begun at `time` or later.
  void rewind(Instant time) {
    free_ = std::min(free_, time);
    gathered_ = std::min(gathered_, time);
  }

 private:
  Instant free_;
  Instant gathered_;
};

}  // namespace racktwin
