#pragma once

#include <functional>
#include <span>
#include <vector>

#include "racktwin/emulator/transfers.hpp"

namespace racktwin::emulator {

// What one rank keeps for one visit of its Program.
struct RankVisit {
  const Program* program = nullptr;
  const Segment* segment = nullptr;
  std::vector<OpWeights> weights;
  BlockCaches caches;

  RankVisit(const Program& own, const Visit& visit, WeightStore& store);

  // Both are of this rank's share of a sequence of so many tokens.
  Bytes cache_bytes(int tokens) const;
  void open_cache(PooledMemory& pool, int sequence, int tokens);
};

// Sees each op once its output is made.
using Watcher = std::function<void(const RankOp&)>;

// Runs a segment op by op, on all the ranks of a stage together.
class Executor {
 public:
  // The pool must outlive this.
  Executor(PooledMemory& pool, Conventions conventions, Algorithm algorithm)
      : pool_(pool), conventions_(std::move(conventions)), transfers_(pool, algorithm) {}

  // `residual` holds each rank's output of the visit before, or is empty. Gives their outputs of this one.
  std::vector<Activation> run(std::span<RankVisit> stage, const Step& step,
                              std::span<const Activation> residual);

  void watch(Watcher watcher) { watcher_ = std::move(watcher); }
  const Conventions& conventions() const { return conventions_; }
  Bytes route_bytes() const { return transfers_.route_bytes(); }

 private:
  template <typename Kind>
  void run_op(std::span<const RankOp> stage, const Kind& action);

  PooledMemory& pool_;
  Conventions conventions_;
  Transfers transfers_;
  Watcher watcher_;
};

}  // namespace racktwin::emulator
