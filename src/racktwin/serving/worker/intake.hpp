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
    const EngineTiming& timing = worker.model().service().platform.engine.timing;
    free_ = std::max(now, free_) +
            (timing.intake_request_ms * kMillisecond + timing.intake_token_us * tokens * kMicrosecond);
    const Instant arrived = free_ + timing.request_ms * kMillisecond;
    if (!worker.step()) return arrived;
    const Seconds period = worker.step()->round.period;
    const Instant ready = arrived + timing.lookahead_steps * period;
    if (ready > gathered_ && worker.step()->batch.prefill_tokens == 0)
      gathered_ = ready + timing.gather_steps(worker.model().layout().dp) * period;
    return std::max(ready, gathered_);
  }

 private:
  Instant free_;
  Instant gathered_;
};

// From the last byte of a cache until its decode worker has a first token to show for it.
inline Seconds handoff_delay(const Worker& receiver) {
  const EngineTiming& timing = receiver.model().service().platform.engine.timing;
  const Seconds period = receiver.step() ? receiver.step()->round.period : Seconds();
  return timing.handoff_ms * kMillisecond + timing.handoff_steps * period;
}

}  // namespace racktwin
