#pragma once

#include <array>
#include <map>
#include <stdexcept>
#include <vector>

#include "racktwin/emulator/pooled_memory.hpp"
#include "racktwin/emulator/step.hpp"
#include "racktwin/emulator/weights.hpp"

// What one op on one rank works with, and the code for each kind of op.
namespace racktwin::emulator {

// A value of a Program, in one rank's HBM.
struct Activation {
  Rows kind = Rows::local;
  RowList rows;
  Format format = Format::fp32;
  Allocation memory;
  Matrix values;
  // What came with dispatched tokens.
  Allocation route_memory;
  Matrix routes;
};

// One sequence's cache in one block, on one rank: a row for each token of its share.
struct Cache {
  Allocation memory;
  Matrix entries;
  std::vector<int> positions;  // of the rows in use, ascending
  // The entries of the last step that had the sequence, kept here or not, in the order of their positions.
  std::vector<float> fresh;
};

// By sequence.
using BlockCaches = std::map<int, Cache>;

// Holds nothing of any other rank, nor the pool.
struct RankOp {
  const Program& program;
  const Op& op;
  const Step& step;
  const Conventions& conventions;
  const OpWeights& weights;
  BlockCaches& caches;
  std::array<const Activation*, 2> inputs;
  Activation& output;

  // An input that must have the output's rows, and this width if one is given.
  ConstMatrix input(int index, int width = -1) const;
};

// A Program whose ops do not fit together is a fault of ours.
inline void expect_fit(bool fits, const char* what) {
  if (!fits) throw std::logic_error(std::string("the Program is inconsistent: ") + what);
}

// Host memory for the length of one op.
class Scratch {
 public:
  Scratch(std::size_t rows, std::size_t columns) : values_(rows * columns), rows_(rows), columns_(columns) {}
  Matrix matrix() { return {values_.data(), rows_, columns_}; }

 private:
  std::vector<float> values_;
  std::size_t rows_;
  std::size_t columns_;
};

void copy_matrix(ConstMatrix from, Matrix to);
// As activations. A scale for the whole tensor comes from `amax`, or else from these values.
void round_values(Matrix values, Format format, std::optional<float> amax = {});
// `input`, which is in format `has`, times each of `weights`, side by side.
void project(ConstMatrix input, Format has, std::span<const HeldSlice> weights, Format activations,
             Matrix output);
void gated_activate(ConstMatrix input, Matrix output);

// Each fills `output`, which starts as zeros.
void compute(const RankOp& on, const Embed& action);
void compute(const RankOp& on, const Norm& action);
void compute(const RankOp& on, const Linear& action);
void compute(const RankOp& on, const Pointwise& action);
void compute(const RankOp& on, const TakeRows& action);
void compute(const RankOp& on, const View& action);
void compute(const RankOp& on, const WriteCache& action);
void compute(const RankOp& on, const ReadCache& action);
void compute(const RankOp& on, const Mix& action);
void compute(const RankOp& on, const Fold& action);
void compute(const RankOp& on, const Merge& action);
void compute(const RankOp& on, const Weigh& action);
void compute(const RankOp& on, const Route& action);
void compute(const RankOp& on, const RunExperts& action);

// A row of Route's output holds `top_k` experts and then their weights.
inline int chosen_expert(std::span<const float> route, int choice) {
  return static_cast<int>(route[choice]);
}

}  // namespace racktwin::emulator
