#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "racktwin/emulator/executor.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin::emulator {

// The model in some precision.
struct Variant {
  Model model;
  LoweringOptions options;
};

// Weights in FP32 or FP16 keep their activations so; any others have BF16 between their products.
Variant variant_of(Model model, Format cache_format);

// Means over every token that has one before it in its window.
struct Score {
  double perplexity = 0;
  // Of the variant's next-token distribution from the FP32 model's, in nats.
  double kl = 0;
  // The standard error of that mean, were tokens independent.
  double kl_error = 0;
  // The share of tokens where both have the same favourite.
  double top_agreement = 0;
};

// Runs of two or more tokens, each read from an empty cache.
using Windows = std::vector<std::vector<int>>;

// Runs each variant's one-GPU Program beside the FP32 model's, a block at a time, so that it holds the
// weights of one block in two formats at most. It keeps the FP32 model's results for later calls.
class Scorer {
 public:
  using Progress = std::function<void(double done)>;

  // The first three must outlive it.
  Scorer(const Model& model, const Conventions& conventions, const WeightSource& source, Windows windows);

  // The FP32 model's score, and then each variant's.
  std::vector<Score> score(std::span<const Variant> variants, const Progress& progress = {});

  const Variant& reference() const { return reference_; }
  const Windows& windows() const { return windows_; }

 private:
  // What a variant has made of the text so far.
  struct State {
    std::vector<Flow> flows;  // one for each window
    Stores stores;            // which later blocks may share
  };
  // The FP32 model's, of one token.
  struct Prediction {
    std::vector<float> probabilities;
    std::ptrdiff_t favourite = 0;
    double entropy = 0;
    double surprise = 0;  // at the token that came
  };
  struct Sums;

  // The last token is only predicted.
  int fed(std::size_t window) const { return static_cast<int>(windows_[window].size()) - 1; }
  Step step_of(std::size_t window, Range sampled) const;
  RankVisit hold(const Program& program, std::size_t visit, const State& state);
  void advance(RankVisit& held, State& state);
  std::vector<Score> predict(std::span<const Program> programs, std::span<const State> states);

  PooledMemory pool_;
  Executor executor_;
  WeightStore store_;
  Windows windows_;
  Variant reference_;
  Program reference_program_;
  std::optional<State> reference_end_;                // before the head
  std::vector<std::vector<Prediction>> predictions_;  // of the text's first runs of tokens
};

}  // namespace racktwin::emulator
