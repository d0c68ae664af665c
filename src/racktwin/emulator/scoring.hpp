#pragma once

#include <functional>
#include <span>
#include <vector>

#include "racktwin/emulator/conventions.hpp"
#include "racktwin/emulator/weights.hpp"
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
// weights of one block in two formats at most. Gives the FP32 model's score, and then each variant's.
std::vector<Score> score_variants(const Model& model, const Conventions& conventions,
                                  const WeightSource& source, std::span<const Variant> variants,
                                  const Windows& windows,
                                  const std::function<void(double done)>& progress = {});

}  // namespace racktwin::emulator
