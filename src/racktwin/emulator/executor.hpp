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
  int block = Visit::kNoBlock;
  bool in_tower = false;
  std::vector<OpWeights> weights;
  Stores stores;

  // `earlier` has the caches of the rank's visit before, which this one may read.
  RankVisit(const Program& own, const Pass& pass, const Visit& visit, WeightStore& store, Stores earlier);

  // Both are of this rank's share of a sequence of so many tokens.
  Bytes cache_bytes(int tokens) const;
  void open_cache(PooledMemory& pool, int sequence, int tokens);
  void close_cache(int sequence);
};

// What one rank has from its visits so far in a step.
struct Flow {
  std::shared_ptr<Activation> residual;
  std::map<Carried, std::shared_ptr<Activation>> carried;
};

// Sees each op once its output is made.
using Watcher = std::function<void(const RankOp&)>;

// Runs a segment op by op, on all the ranks of a stage together.
class Executor {
 public:
  // The pool must outlive this.
  Executor(PooledMemory& pool, Conventions conventions, Algorithm algorithm)
      : pool_(pool), conventions_(std::move(conventions)), transfers_(pool, algorithm) {}

  // Takes each rank's flow through this visit.
  void run(std::span<RankVisit> stage, const Step& step, std::span<Flow> flows);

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
