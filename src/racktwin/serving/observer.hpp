#pragma once

#include "racktwin/serving/request.hpp"
#include "racktwin/serving/worker/model.hpp"

namespace racktwin {

// Why a worker left requests in its queue.
enum class Blocked { nothing, step_tokens, batch_limit, cache, adapter_slots };
inline constexpr std::size_t kBlockedKinds = 5;

// A run of `steps` equal steps.
struct StepRecord {
  int worker = 0;
  WorkerRole role = WorkerRole::aggregated;
  Instant start;
  Instant end;
  int steps = 1;
  Batch batch;
  Round round;
  int decoding = 0;  // on all lanes
  // From the worker's previous decode step to the first of these, prefill between them included.
  Seconds first_gap;
  Blocked blocked = Blocked::nothing;
};

// A lost request was accepted, but stopped workers left it out of retries or of patience.
enum class Rejection { beyond_context, beyond_cache, lost };

struct Population {
  int running = 0;
  int waiting = 0;
};

// Hears a simulation. Calls come in order of time.
class Observer {
 public:
  virtual ~Observer() = default;
  // The population held from `from` until `until`.
  virtual void time_passed(Instant /*from*/, Instant /*until*/, Population /*population*/) {}
  virtual void stepped(const StepRecord& /*record*/) {}
  virtual void submitted(const Request& /*request*/, Instant /*now*/) {}
  virtual void completed(const Request& /*request*/, Instant /*now*/) {}
  virtual void rejected(const Request& /*request*/, Rejection /*reason*/, Instant /*now*/) {}
};

}  // namespace racktwin
