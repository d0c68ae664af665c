#pragma once

#include <algorithm>
#include <vector>

#include "racktwin/cost/memory_rules.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/sharding/program.hpp"

namespace racktwin {

// Index keys are FP8 with one FP32 scale, whatever the cache's format.
Bytes index_entry(const Indexer& indexer);

// One sequence's cache on one rank, over all of its blocks, as an engine lays it out.
class CacheFootprint {
 public:
  CacheFootprint() = default;
  CacheFootprint(const Program& program, const CacheLayout& layout, bool frees_outside_window);

  // What the sequence's entries take. A window frees nothing until a step ends, so it also holds
  // `step_tokens`.
  Bytes entries(double tokens, double step_tokens = 0) const;
  // Its share of the cache: more than its entries, where windows have a pool that they do not fill.
  Bytes at(double tokens) const { return std::max(entries(tokens), per_token() * tokens); }
  // What grows without end; windows and recurrent state do not.
  Bytes per_token() const { return per_token_ + window_pool_per_token_; }
  bool has_bounded_state() const { return !bounded_.empty(); }
  // Of a sequence that fills its windows.
  Bytes bounded_state() const {
    Bytes total;
    for (const CacheShape& shape : bounded_) total += shape.per_window_token * shape.window + shape.fixed;
    return total;
  }
  // Blocks that keep a cache.
  int layers() const { return layers_; }
  // Leaves this rank its share of the positions.
  void spread_over(int ranks) { per_token_ = per_token_ / ranks; }

 private:
  void add(const CacheShape& shape, double copies, int cp);

  Bytes per_token_;
  Bytes window_pool_per_token_;
  std::vector<CacheShape> bounded_;
  int layers_ = 0;
};

}  // namespace racktwin
