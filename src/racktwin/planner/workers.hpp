#pragma once

#include <vector>

#include "racktwin/planner/question.hpp"
#include "racktwin/serving/analytic/curves.hpp"

namespace racktwin {

// The kinds of worker that a search chooses among: those within the budget that hold the longest request.
struct WorkerKinds {
  Traffic traffic;
  std::vector<DecodeCurve> decode;
  std::vector<PrefillCurve> prefill;  // narrowest first, without those that a smaller one beats
};

WorkerKinds worker_kinds(const Service& service, const PlanQuestion& question);

}  // namespace racktwin
