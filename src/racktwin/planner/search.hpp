#pragma once

#include "racktwin/planner/rates.hpp"
#include "racktwin/planner/shapes.hpp"

namespace racktwin {

// Without `confirms` it is a rough search, which takes the best of the few most promising shapes.
struct SearchOrder {
  Targets targets;
  Care care;
  double least_merit = 0;
  double effort = 1;  // as Trials counts it
  bool wants_only_merit = false;
  const Deployment* like = nullptr;  // only pools of its kinds are tried
  std::optional<bool> splits;        // only split shapes are tried, or only aggregated ones
};

struct SearchResult {
  std::optional<Plan> plan;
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
