#include "racktwin/calibration/engine_calibration.hpp"

#include <algorithm>
#include <set>

#include "racktwin/calibration/engine_fit.hpp"

namespace racktwin {
namespace {

constexpr int kRounds = 3;
constexpr int kFolds = 5;
constexpr std::size_t kLeastDeployments = 3;
constexpr Layer kOwnLayer{.spread = 0.5, .host_spread = 1, .least_runs = 4, .least_models = 1};
// One site's runs scatter less than the published ones, so each counts for more.
constexpr Metrics kOwnErrorCosts = {8, 2.5, 4};

std::string run_key(const MeasuredRun& each) {
  const Workload& load = each.run.load;
  // Repeats of a run differ a little in their mean lengths.
  return fmt::format("{} {:.0e} {:.0e} {} {}", each.deployment(), 1.0 * load.input.mean(),
                     1.0 * load.output.mean(), load.concurrency.value_or(0),
                     load.rate.value_or(PerSecond()).value());
}

std::size_t count_different(const std::vector<std::string>& keys) {
  return std::set(keys.begin(), keys.end()).size();
}

LayerProblem problem_of(const Engine& engine, const std::vector<MeasuredRun>& runs) {
  LayerProblem problem{.layers = {kOwnLayer}, .error_costs = kOwnErrorCosts};
  for (const char* generation : kGenerationNames) {
    Engine settled = engine;
    settled.settle_on(generation);
    problem.profiles.push_back({settled.timing, {0}});
  }
  for (const MeasuredRun& each : runs)
    problem.runs.push_back(
        {&each, static_cast<std::size_t>(each.run.service->platform.system.gpu.generation)});
  return problem;
}

}  // namespace

Calibration calibrate_engine(const Engine& engine, const std::vector<MeasuredRun>& runs,
                             const std::function<void(double)>& progress) {
  Calibration result{.before = score_stored(runs)};
  const ScoredRuns usable = result.before.where([&](std::size_t at) {
    return std::ranges::any_of(kMetrics, [&](Metric metric) {
      return runs[at].measured[metric] > 0 && result.before.predicted[at][metric] > 0;
    });
  });
  const std::vector<std::string> loads = keys_of(usable.runs, run_key);
  result.different_runs = static_cast<int>(count_different(loads));
  if (result.different_runs < kLeastCalibrationRuns) return result;

  LayerProblem problem = problem_of(engine, usable.runs);
  LayerFactors factors(1);
  for (int round = 0; round < kRounds; ++round) {
    progress(round / (kRounds + 1.0));
    update_responses(problem, factors);
    factors = solve_layers(problem, [](std::size_t) { return true; });
  }
  const std::vector<std::string> deployments = keys_of(usable.runs, &MeasuredRun::deployment);
  result.leaves_out_deployments = count_different(deployments) >= kLeastDeployments;
  result.left_out = {
      usable.runs,
      predict_left_out(problem, deal_folds(result.leaves_out_deployments ? deployments : loads, kFolds))};
  result.timing = with_factors(engine.timing, factors.front());
  progress(1);
  return result;
}

}  // namespace racktwin
