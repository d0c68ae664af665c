#pragma once

#include "racktwin/api/plan.hpp"

// The power cap that makes the most of a site: a lower one slows each GPU, and leaves room for more of them.
namespace racktwin {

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
  std::string system;
  std::vector<CapChoice> caps;  // from the GPU's rating down
  std::size_t best = 0;
};

struct SitePlanResult {
  Watts site_power;
  PlanResult plans;  // of one copy, under each system's best cap
  std::vector<CapSweep> sweeps;
};

// `site_power` is what the racks may draw, without their cooling.
SitePlanResult plan_site(const PlanRequest& request, Watts site_power);
// A plan's JSON, with `site` in each result.
std::string to_json(const SitePlanResult& result);

}  // namespace racktwin
