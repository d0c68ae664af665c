#pragma once

#include <list>
#include <map>
#include <span>

#include "racktwin/emulator/rank_op.hpp"

namespace racktwin::emulator {

// Zeros, in the GPU's HBM.
Activation make_activation(PooledMemory& pool, int gpu, Rows kind, RowList rows, int width, Format format);

// The ops that cross the fabric. Each takes the op on every rank of a stage, in rank order, and makes their
// outputs. A rank's GPU is the one with its index.
class Transfers {
 public:
  Transfers(PooledMemory& pool, Algorithm algorithm) : pool_(pool), algorithm_(algorithm) {}

  void run(std::span<const RankOp> stage, const Communicate& action);
  void run(std::span<const RankOp> stage, const Exchange& action);
  void run(std::span<const RankOp> stage, const Relay& action);

  // The part of the pool's fabric traffic that told experts' ranks which experts to run, and their weights.
  Bytes route_bytes() const { return route_bytes_; }

 private:
  using Members = std::span<const RankOp* const>;

  void make_output(const RankOp& on, RowList rows, Format format);
  void all_reduce(Members group);
  void gather_rows(Members group);
  void gather_columns(Members group);
  void reduce_scatter(Members group);
  void reduce_scatter_columns(Members group);
  void alltoall(Members group);
  void dispatch(std::span<const RankOp> stage, const Exchange& action);
  void combine(std::span<const RankOp> stage, const Exchange& action);

  PooledMemory& pool_;
  Algorithm algorithm_;
  Bytes route_bytes_;
  std::map<int, std::list<Activation>> arrived_;  // from the stage before, by GPU
};

inline int gpu_of(const RankOp& on) {
  return index_of(on.program.layout, on.program.rank);
}

}  // namespace racktwin::emulator
