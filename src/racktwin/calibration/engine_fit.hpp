#pragma once

#include <map>

#include "racktwin/calibration/engine_layers.hpp"

namespace racktwin {

// An engine's timing in its era, before any generation's factors.
using BaseTiming = std::function<EngineTiming(const Engine&)>;

// The fit of data/engines, in one of two stages. The first has layers for all engines, each engine, Hopper,
// each engine on Hopper, and each past era of an engine. The second is for GPUs whose kernels were never
// timed: it holds the first's timing, and has layers for a generation and for each engine on it.
class EngineFit {
 public:
  // The runs must outlive this. `held` makes it the second stage.
  explicit EngineFit(std::span<const MeasuredRun> runs, BaseTiming held = {});

  // Takes every `stride`th run's response under the factors so far, and solves again. The first round takes
  // them under the stored timing, or the held one.
  void improve(std::size_t stride);

  const LayerProblem& problem() const { return problem_; }
  // As the first stage has fitted it.
  EngineTiming base_timing(const Engine& engine) const;
  // The text of an engine's file, with this stage's part replaced.
  std::string rewritten(const std::string& engine, const std::string& text) const;

 private:
  std::size_t layer_named(const std::string& engine, const std::string& name, double spread);
  std::size_t profile_of(const Platform& platform);
  TimingFactors product(const std::string& engine, const std::string& name) const;

  BaseTiming held_;
  LayerProblem problem_;
  // By engine and by generation or era; an empty name stands for all.
  std::map<std::pair<std::string, std::string>, std::size_t> layers_;
  // By engine, generation and era.
  std::map<std::array<std::string, 3>, std::size_t> profiles_;
  LayerFactors factors_;
};

template <typename Key>
std::vector<std::string> keys_of(const std::vector<MeasuredRun>& runs, Key key) {
  std::vector<std::string> keys;
  keys.reserve(runs.size());
  for (const MeasuredRun& run : runs) keys.push_back(std::invoke(key, run));
  return keys;
}

// Runs with equal keys share a fold. Keys are dealt to the folds in an order that is fixed but arbitrary.
std::vector<int> deal_folds(const std::vector<std::string>& keys, int folds);

}  // namespace racktwin
