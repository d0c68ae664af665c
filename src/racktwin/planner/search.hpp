#pragma once

#include "racktwin/planner/workers.hpp"

namespace racktwin {

// How far a search goes.
enum class Depth {

  sketch,     // to the first deployment that holds in one run
  rough,      // the most promising shape of either sort, to within some per cent
  glimpse,    // the few most promising shapes
  confirmed,  // all that could win, and the winner on other seeds too
};

struct SearchOrder {
  Targets targets;
  Depth depth = Depth::confirmed;
  double least_merit = 0;
  double optimism = 1;               // of the closed forms, where another search has found it
  bool wants_plan = true;            // and not only its merit
  const Deployment* like = nullptr;  // only pools of its kinds are tried
  bool only_aggregates = false;
};

struct SearchResult {
  std::optional<Plan> plan;
  double forecast = 0;         // the merit that the closed forms expected
  std::int64_t evaluated = 0;  // by closed forms
  int simulated = 0;
  // False where a better plan may be among those that were never simulated.
  bool exhaustive = true;
};

// Where the load has arrivals, the fewest GPUs that carry it. Otherwise the highest rate that the budget
// carries, with ties going to fewer GPUs.
SearchResult search(const Service& service, const PlanQuestion& question, const WorkerCurves& curves,
                    Among among, const SearchOrder& order);

}  // namespace racktwin
