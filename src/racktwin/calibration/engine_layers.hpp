#pragma once

#include <functional>

#include "racktwin/calibration/engine_response.hpp"

// Fits timings as layers of factors over a base: one layer for all engines, one for each engine, and so on.
// Every factor is drawn toward 1, so a layer departs from those beneath it only as far as its runs insist.
namespace racktwin {

struct Layer {
  double spread = 0;       // the deviation that is expected of the logarithm of a factor
  double host_spread = 0;  // the same for host_step_us and the coefficients after it
  // A factor stays at 1 unless so many runs, of so many models, respond to it.
  int least_runs = 0;
  int least_models = 0;
  bool splits_attention = false;  // into prefill's and decode's
  // These are known better than the runs can tell, so they have a spread of their own.
  std::span<double EngineTiming::* const> known;
  double known_spread = 0;
};

struct Profile {
  EngineTiming base;
  std::vector<std::size_t> layers;
};

struct FitRun {
  const MeasuredRun* measured = nullptr;
  std::size_t profile = 0;
  double weight = 1;
  Response response;
};

struct LayerProblem {
  std::vector<Layer> layers;
  std::vector<Profile> profiles;
  std::vector<FitRun> runs;
  // What an error of 100% in each metric costs. A factor one spread from 1 costs a half.
  Metrics error_costs{};
};

// One set for each layer.
using LayerFactors = std::vector<TimingFactors>;

EngineTiming timing_of(const Profile& profile, const LayerFactors& factors);

// Takes the response of every `stride`th run afresh, under these factors.
void update_responses(LayerProblem& problem, const LayerFactors& factors, std::size_t stride = 1);

// The best factors for the runs that are `included`, by their responses and with no further simulation.
// It starts from factors of 1, and reads no other run's measurements.
LayerFactors solve_layers(const LayerProblem& problem, const std::function<bool(std::size_t run)>& included);

// Simulates each run under a fit to the other folds.
std::vector<Metrics> predict_left_out(const LayerProblem& problem, const std::vector<int>& fold_of_run);

}  // namespace racktwin
