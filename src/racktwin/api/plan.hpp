#pragma once

#include "racktwin/api/command_line.hpp"
#include "racktwin/api/serving_result.hpp"
#include "racktwin/planner/question.hpp"

namespace racktwin {

struct PlanRequest {
  ServingSetup setup;
  std::vector<std::string> systems;  // empty: the default one
  LoadChoice load;
  TraceOptions trace;  // replaces the load, if it has a path
  FixedLimits limits;
  LayoutScope layouts;
  std::function<void(double)> progress = [](double) {};
};

struct PlanReport : ServingResult {
  std::optional<int> concurrency;
  // Of the estimate, or for a trace the replay, that gives every figure here. The first names the command.
  Arguments argv;
};

struct SystemPlans {
  ServingContext context;
  std::optional<int> budget;
  std::int64_t evaluated = 0;
  int simulated = 0;
  bool exhaustive = true;
  std::optional<PlanReport> best;
  std::optional<PlanReport> nearest;
  std::vector<PlanReport> frontier;
  std::string no_fit;               // why there is no plan at all
  std::vector<std::string> losses;  // of a trace's rows
  // Deployments on the frontier that the error of a comparison leaves as good as the best.
  std::vector<std::string> ties;
  std::vector<std::string> hints;
};

struct PlanResult {
  std::optional<Workload> load;
  std::optional<TraceSummary> trace;
  Targets targets;
  bool is_for_cheapest = false;
  std::vector<SystemPlans> systems;

  bool has_answer() const;
};

PlanResult plan(const PlanRequest& request);
std::string to_json(const PlanResult& result);

}  // namespace racktwin
