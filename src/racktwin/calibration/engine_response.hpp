#pragma once

#include "racktwin/calibration/serving_measured.hpp"

namespace racktwin {

// A run's prediction under one timing, and its slopes there. Output is taken as the time for each token,
// so that all metrics are close to linear in the coefficients.
struct Response {
  EngineTiming timing;
  Metrics predicted{};
  // For each coefficient, the relative growth of each time for a unit of it. Empty if the run has no answer.
  std::vector<Metrics> slopes;
};

// Costs about as much as four predictions, where one for each coefficient would be thirty.
Response respond(const ServingRun& run, const EngineTiming& timing);

}  // namespace racktwin
