#pragma once

#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "racktwin/planner/spares.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {

// Limits that the user has fixed, and that the search leaves alone.
struct FixedLimits {
  std::optional<int> prefill_max_batch, prefill_max_step_tokens;
  std::optional<int> decode_max_batch, decode_max_step_tokens;
};

struct LayoutScope {
  bool takes_untried = false;  // the best plan may have no evidence, and layouts that are not known to start
  int most_stages = kMostStages;
  std::vector<Layout> as_tried;  // are searched with those that have evidence
};

// The layouts that one search chooses among.
enum class Among {
  tried,     // those that start, pack onto trays and have evidence
  untried,   // all that start, but not the plans that are wholly tried
  starting,  // both of these
  any,       // even those that the engine refuses
};

struct PlanQuestion {
  Workload load;  // any recording is held in memory
  Targets targets;
  // The usable GPUs of each domain. Empty where a given load may have as many as it needs.
  std::vector<int> usable;
  FixedLimits limits;
  LayoutScope layouts;
  double headroom = 0;  // the share of the load that must be to spare
  Part survives = Part::none;
  bool encodes_apart = false;  // the vision tower has a pool of its own

  int budget() const { return usable.empty() ? kMostGpus : std::reduce(usable.begin(), usable.end()); }
};

// A deployment and the load that it was simulated under.
struct Plan {
  Deployment deployment;
  Workload load;
  Measurement measurement;
  // What a search makes the most of: the rate that it proved, or one over the GPUs for a given load.
  double merit = 0;

  PerSecond output() const { return measurement.per_second(measurement.output_tokens); }
  // Of a request with no second token, its first.
  Seconds token_time() const {
    return (measurement.tpot.empty() ? measurement.ttft : measurement.tpot).mean();
  }
};

}  // namespace racktwin
