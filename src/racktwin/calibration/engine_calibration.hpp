#pragma once

#include <functional>

#include "racktwin/calibration/serving_scores.hpp"

namespace racktwin {

// With fewer different runs than this, a fit would only learn them by heart.
inline constexpr int kLeastCalibrationRuns = 6;

struct Calibration {
  int different_runs = 0;
  ScoredRuns before;
  // The rest is empty where the runs are too few.
  ScoredRuns left_out;
  bool leaves_out_deployments = false;  // otherwise loads
  std::optional<EngineTiming> timing;   // to stand in place of the engine's own
};

// Fits one layer of factors over the engine's timing. The engine is as load_engine gave it.
Calibration calibrate_engine(
    const Engine& engine, const std::vector<MeasuredRun>& runs,
    const std::function<void(double)>& progress = [](double) {});

}  // namespace racktwin
