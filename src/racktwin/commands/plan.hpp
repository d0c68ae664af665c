#pragma once

#include <functional>

#include "racktwin/commands/plan_choices.hpp"
#include "racktwin/planner/cliff.hpp"
#include "racktwin/planner/question.hpp"
#include "racktwin/questions/launch_export.hpp"

namespace racktwin {

struct PlanRequest {
  ServingSetup setup;                // but for its system and its pools
  std::vector<std::string> systems;  // empty: the default one
  LoadChoice load;
  LayoutScope layouts;
  Searched searched;
  LeftOpen left_open;
  double headroom = 0;
  Part survives = Part::none;
  std::optional<Watts> site_power;  // what the racks may draw, without their cooling
  ExportRequest export_to;
  bool is_brief = false;
  bool shows_details = false;

  bool is_bare = false;  // only the best plan is wanted
};
void declare(Schema& schema, PlanRequest& request);

struct PlanReport : ServingResult {
  ServingQuestion question;
  // Of the estimate, or for a trace the replay, that gives every figure here. The first names the command.
  Arguments argv;
};

// What one setting would make of the best plan, by a rough search.
struct Gain {
  std::string option, value;
  double ratio = 1;  // of the load that each GPU carries
};

// The best plan once the worst tray or rack has failed, and before any worker restarts.
struct AfterLoss {
  Part part = Part::tray;
  std::optional<PlanReport> left;  // empty where nothing serves
  bool holds = false;              // as a best plan must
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
  std::optional<PlanReport> untried;
  double untried_gain = 0;  // as a Gain's ratio; 0 where there is no best to set it against
  // The most requests that the best plan is confirmed at, where they arrive at a rate.
  std::optional<PerSecond> capacity;
  // The best plan with lengths spread as real traffic's are, at the most that it then carries.
  std::optional<PlanReport> spread;
  bool fails_when_spread = false;  // at any rate
  std::vector<AfterLoss> after_loss;
  std::vector<Gain> gains;  // the largest first
  std::vector<PlanReport> frontier;
  std::optional<bool> recovers_from_cold;
  std::vector<CliffCurve> cliff;  // of the best plan, where the load has sessions
  std::string no_fit;             // why there is no plan at all
  std::string mend;               // of requests beyond the context limit
  // Deployments on the frontier that the error of a comparison leaves as good as the best.
  std::vector<std::string> ties;
  std::vector<std::string> hints;
  // For a site's power. The plans are then of one copy, under the best cap.
  std::optional<CapSweep> sweep;

  // Why there is no best.
  std::string refusal() const;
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
