#pragma once

#include <functional>

#include "racktwin/planner/question.hpp"
#include "racktwin/questions/launch_export.hpp"

namespace racktwin {

struct PlanRequest {
  ServingSetup setup;                // but for its system and its pools
  std::vector<std::string> systems;  // empty: the default one
  LoadChoice load;
  LayoutScope layouts;
  std::optional<Watts> site_power;  // what the racks may draw, without their cooling
  ExportRequest export_to;
  bool is_brief = false;
};
void declare(Schema& schema, PlanRequest& request);

struct PlanReport : ServingResult {
  ServingQuestion question;
  // Of the estimate, or for a trace the replay, that gives every figure here. The first names the command.
  Arguments argv;
};

// The site, filled with copies of the best plan for the budget under one cap.
struct CapChoice {
  Watts cap;
  int copies = 0;
  std::int64_t gpus = 0;
  std::int64_t racks = 0;
  Watts provisioned;  // with every GPU at the cap
  Watts drawn;        // by the GPUs in use
  PerSecond output;   // zero where no plan meets the targets
};

struct CapSweep {
  std::vector<CapChoice> caps;  // from the GPU's rating down
  std::size_t best = 0;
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
  std::string no_fit;  // why there is no plan at all
  // Deployments on the frontier that the error of a comparison leaves as good as the best.
  std::vector<std::string> ties;
  std::vector<std::string> hints;
  // For a site's power. The plans are then of one copy, under the best cap.
  std::optional<CapSweep> sweep;

  // The best, or else the nearest. Null if nothing fits.
  const PlanReport* chosen() const { return best ? &*best : (nearest ? &*nearest : nullptr); }
  std::vector<std::string> losses() const {
    return chosen() != nullptr ? chosen()->losses : std::vector<std::string>();
  }
};

// One system's best plan over that of the last system that meets the targets.
struct PlanComparison {
  std::string system, baseline;
  double per_gpu_paid = 0;  // of output tokens
  double per_joule = 0;
  std::optional<double> per_dollar;
};

struct PlanResult {
  PlanRequest request;
  Workload load;
  std::vector<SystemPlans> systems;
  std::optional<ExportResult> exported;

  bool is_for_cheapest() const { return load.has_arrivals(); }
  std::vector<PlanComparison> comparisons() const;
  Outcome outcome() const;
};

PlanResult plan(const PlanRequest& request);

}  // namespace racktwin
