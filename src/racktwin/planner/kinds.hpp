#pragma once

#include "racktwin/planner/workers.hpp"

namespace racktwin {

// A kind of worker, and what the closed forms allow it within some targets.
struct WorkerKind {
  PoolSettings settings;
  PerSecond expected;  // requests
  PerSecond most;      // with the margin by which the simulator has been seen to beat that
  Seconds cycle;       // the longest that a client may take from one request to the next
  bool is_tried = false;
  bool needs_equal_stages = false;  // in a prefill pool
  bool is_doubtful = false;         // even a lone request is expected to miss a target
  // Pools that were simulated and found too small: their workers, and their requests.
  std::vector<std::pair<int, PerSecond>> failures;

  int width() const { return settings.pool.layout.gpus(); }
  // `workers_each` is for each request that they worked on.
  void fell_short(int workers, PerSecond requests, double workers_each);
  // No smaller pool carries so many requests.
  int fewest_for(PerSecond requests) const;
};

struct WorkerKinds {
  std::vector<WorkerKind> decode;  // and aggregated
  std::vector<WorkerKind> prefill;
};

// Without those on which even a lone request would miss a target.
WorkerKinds kinds_within(const Service& service, const WorkerCurves& curves, const Targets& targets,
                         const FixedLimits& limits);

// By how many times the fastest workers miss the targets with a lone request.
double least_miss(const WorkerCurves& curves, const Targets& targets);

}  // namespace racktwin
