#pragma once

#include <optional>
#include <span>
#include <vector>

#include "racktwin/cost/batch.hpp"
#include "racktwin/engine/engine.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {

// One sequence's cache on one rank, over all of its blocks.
class CacheFootprint {
 public:
  CacheFootprint() = default;
  CacheFootprint(const Program& program, bool frees_outside_window);

  Bytes at(double tokens) const;
  // What grows without end; windows and recurrent state do not.
  Bytes per_token() const { return per_token_; }
  bool has_bounded_state() const { return !bounded_.empty(); }
  // Blocks that keep a cache.
  int layers() const { return layers_; }
  // Leaves this rank its share of the positions.
  void spread_over(int ranks) { per_token_ = per_token_ / ranks; }

 private:
  void add(CacheShape shape, int repeats, int cp, bool frees_outside_window);

  Bytes per_token_;
  std::vector<CacheShape> bounded_;
  int layers_ = 0;
};

// What one rank holds.
struct RankMemory {
  Bytes weights;
  Bytes scales;
  Bytes offloaded;    // the part of those two that is in CPU memory
  Bytes activations;  // the most that is live at once in the largest step
  Bytes buffers;      // for collectives and the expert exchange
  Bytes runtime;
  Bytes cache;  // what the engine then gives the cache; negative if the rest does not fit
  CacheFootprint footprint;
};

struct MemoryLimits {
  Bytes hbm;
  Batch largest_step;
  // In the engine's own sense. Empty: its default.
  std::optional<double> utilization;
  Bytes most_offloaded;
};

RankMemory rank_memory(const Program& program, const CachePolicy& policy, const MemoryLimits& limits);

// The stage whose cache holds the fewest sequences of `tokens`.
RankMemory tightest_stage(std::span<const Program> stages, const CachePolicy& policy,
                          const MemoryLimits& limits, double tokens);

// The engine's rule: `weights` includes scales, and `working` is activations, buffers and runtime.
Bytes cache_budget(const CachePolicy& policy, std::optional<double> utilization, Bytes hbm, Bytes weights,
                   Bytes working);

}  // namespace racktwin
