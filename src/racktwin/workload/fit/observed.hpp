#pragma once

#include <span>
#include <vector>

#include "racktwin/workload/arrival.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {

struct ObservedRequest {
  const Arrival* arrival = nullptr;
  Seconds time;
  int reused = 0;  // what an endless cache finds
};

// A turn that has no time of its own comes its pause after the one before.
std::vector<ObservedRequest> in_order_of_time(std::span<const Arrival> trace);

struct ObservedSessions {
  std::vector<Turn> turns;      // one session after another
  std::vector<Seconds> starts;  // in order; not sub-agents'
  bool are_inferred = false;
};

// A request that names no session goes on with that of the prompt which first sent the end of what it reuses,
// unless so many do that this is a shared prefix.
ObservedSessions sessions_in(std::span<const ObservedRequest> requests);

}  // namespace racktwin
