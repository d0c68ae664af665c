#pragma once

#include "racktwin/planner/question.hpp"
#include "racktwin/serving/analytic/curves.hpp"

namespace racktwin {

// The workers that a search chooses among: those within the budget that hold the longest request.
struct WorkerCurves {
  Traffic traffic;
  std::vector<DecodeCurve> decode;
  std::vector<PrefillCurve> prefill;       // narrowest first, without those that another beats
  std::vector<Layout> needs_equal_stages;  // decode layouts that start only beside as many prefill stages
  PerSecond encoder_capacity;              // of one GPU; 0 where the workers encode for themselves
};

WorkerCurves worker_curves(const Service& service, const PlanQuestion& question, Among among);

// Whether such workers leave no GPU of a tray idle, and have evidence.
bool is_tried(const Service& service, const PoolSettings& pool);

}  // namespace racktwin
