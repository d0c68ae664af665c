#pragma once

#include <map>

#include "racktwin/calibration/engine_layers.hpp"

namespace racktwin {

// Whether the engine's Hopper factors apply.
inline bool is_hopper(const Platform& platform) {
  return platform.system.gpu.generation == Generation::hopper;
}

// The fit of data/engines: layers for all engines, each engine, Hopper, each engine on Hopper, and each past
// era of an engine.
class EngineFit {
 public:
  // The runs must outlive this.
  explicit EngineFit(std::span<const MeasuredRun> runs);

  // Takes every `stride`th run's response under the factors so far, and solves again. The first round takes
  // them under the stored timing.
  void improve(std::size_t stride);

  const LayerProblem& problem() const { return problem_; }
  // The text of an engine's file, with [timing] and all after it replaced.
  std::string rewritten(const std::string& engine, const std::string& text) const;

 private:
  std::size_t layer_named(const std::string& engine, const std::string& name, double spread);
  std::size_t profile_of(const Platform& platform);
  TimingFactors product(const std::string& engine, const std::string& name) const;

  LayerProblem problem_;
  // By engine and by generation or era; an empty name stands for all.
  std::map<std::pair<std::string, std::string>, std::size_t> layers_;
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
