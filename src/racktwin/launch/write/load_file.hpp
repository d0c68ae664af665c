#pragma once

#include <string>

#include "racktwin/workload/workload.hpp"

namespace racktwin::launch {

// A load as AIPerf's mooncake_trace takes it: a line of JSON for each request.
struct LoadFile {
  std::string text;
  std::int64_t sessions = 0;
  int block_tokens = 0;   // of each hash id; zero if nothing is shared
  bool is_timed = false;  // otherwise the client keeps the load's concurrency
};

// A trace as it was played, or else enough drawn sessions for a steady state.
LoadFile load_file(const Workload& load);

// A benchmark runs for so many rounds of its clients, or so long at its rate.
inline constexpr double kRoundsOfClients = 10, kSecondsOfArrivals = 180, kFewestRequests = 20;

}  // namespace racktwin::launch
