#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "racktwin/cost/batch.hpp"
#include "racktwin/cost/cache_footprint.hpp"
#include "racktwin/cost/platform.hpp"

namespace racktwin {

// The cache that a memory fraction gives: fraction * whole - taken, if so much is free.
struct CacheBudget {
  Bytes whole;
  Bytes taken;
  Bytes free;

  Bytes at(double fraction) const { return std::min(free, whole * fraction - taken); }
  // Empty if no fraction gives so much.
  std::optional<double> fraction_for(Bytes cache) const {
    return cache <= at(1) ? std::optional((cache + taken) / whole) : std::nullopt;
  }
};

// What one rank holds.
struct RankMemory {
  Bytes weights;  // as loaded
  Bytes scales;
  Bytes offloaded;      // the part of those two that is in CPU memory
  Bytes activations;    // the most that is live at once in the largest step, the sampler's included
  Bytes buffers;        // for collectives and the expert exchange
  Bytes runtime;        // the driver, CUDA context, communicators, workspaces, graphs and rotary tables
  Bytes cache;          // what the engine then gives the cache; negative if the rest does not fit
  double fraction = 0;  // that it was asked for
  CacheBudget budget;
  CacheFootprint footprint;
};

struct MemoryLimits {
  Batch largest_step;
  // In the engine's own sense. Empty: its default.
  std::optional<double> utilization;
  Bytes most_offloaded;
  int context = 0;    // the limit
  int positions = 0;  // that the rotary tables cover
  Bytes adapters;     // the slots for them
};

RankMemory rank_memory(const Program& program, const Platform& platform, const MemoryLimits& limits);

// The stage whose cache holds the fewest sequences of `tokens`.
RankMemory tightest_stage(std::span<const Program> stages, const Platform& platform,
                          const MemoryLimits& limits, double tokens);

}  // namespace racktwin
