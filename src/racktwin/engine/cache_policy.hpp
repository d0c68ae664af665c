#pragma once

#include <optional>

#include "racktwin/core/units.hpp"
#include "racktwin/io/settings.hpp"

namespace racktwin {

struct CachePolicy {
  // What --gpu-memory-utilization is a share of.
  enum class Fraction {
    total,              // of the GPU, for weights, activations and cache
    weights_and_cache,  // of the GPU, for weights and cache
    free,               // of what weights and activations leave, for cache
  };

  Fraction fraction_of = Fraction::total;
  double fraction = 0;
  // What operators give prefill workers that have no prefixes to keep.
  std::optional<double> prefill_fraction;
  // Never given to the cache by default, beyond the weights.
  Bytes least_reserve;
  // The CUDA context, graphs and libraries' workspaces, in place of what data/memory would give.
  std::optional<Bytes> runtime;
  int block_tokens = 1;
  bool frees_outside_window = true;
};

CachePolicy read_cache_policy(const Settings& table);

}  // namespace racktwin
