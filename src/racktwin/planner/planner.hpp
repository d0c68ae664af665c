#pragma once

#include "racktwin/planner/search.hpp"

namespace racktwin {

// The searches that one service's workers allow. The service and the question must outlive it.
class Planner {
 public:
  Planner(const Service& service, const PlanQuestion& question, Among among);

  // Confirmed on seeds that the search did not use. Empty unless it has at least this merit.
  SearchResult best(double least_merit = 0) const;
  SearchResult search(const SearchOrder& order) const;
  bool has_workers() const { return !curves_.decode.empty(); }
  // Where there is no best. Empty if no worker holds the model, or the load is beyond any number of them.
  std::optional<Plan> nearest() const;
  // Sketches of plans at other speeds for each user, slowest first, that keep to the TTFT target and that no
  // other beats.
  std::vector<Plan> frontier(const Plan& chosen, double optimism) const;

 private:
  std::optional<Plan> rough(const Targets& targets) const;
  std::optional<Plan> all_of_the_budget() const;

  const Service& service_;
  const PlanQuestion& question_;
  Among among_;
  WorkerCurves curves_;
};

// Why no worker within the budget holds the model and its longest request, with the mend.
std::string why_none_fits(const Service& service, const PlanQuestion& question);

}  // namespace racktwin
