#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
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

// What a rank keeps of a sequence in one visit.
enum class Store { entries, compressed, index_keys, state, pictures };

// One sequence's part of a store.
struct Cache {
  Allocation memory;
  Matrix entries;
  // Of the rows in use, ascending. A row that stands for several tokens has the last one's.
  std::vector<int> positions;
  // The entries of the last step that had the sequence, kept here or not, in the order of their positions.
  std::vector<float> fresh;
  // The projections of the tokens that are yet to be pooled.
  std::vector<float> pending;
  // By position, the [queries | heads' weights] with which the keys' own layer chose in this step.
  std::map<int, std::vector<float>> asked;

  void append(int position, std::span<const float> entry);
  int count_up_to(int position) const;
};

// By sequence.
using BlockCaches = std::map<int, Cache>;
// Layers that share a cache have the same pointer.
using Stores = std::map<Store, std::shared_ptr<BlockCaches>>;

// Holds nothing of any other rank, nor the pool.
struct RankOp {
  const Program& program;
  const Op& op;
  const Step& step;
  const Conventions& conventions;
  const BlockConventions& block;
  const OpWeights& weights;
  const Stores& stores;
  std::array<const Activation*, 2> inputs;
  Activation& output;

  // An input that must have the output's rows, and this width if one is given.
  ConstMatrix input(int index, int width = -1) const;
  const Token& token(std::size_t row) const { return step[output.rows[row]]; }
  Cache& cache(Store store, int sequence) const { return stores.at(store)->at(sequence); }
  // Null if the op has none of that role.
  const HeldSlice* weight(Role role) const;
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
// An input twice as wide as the output is [gates | values].
void activate(const Nonlinearity& nonlinearity, ConstMatrix input, Matrix output);
// An RMS norm of each `run` of values, or a layer norm if the gains have a bias. The gains may be null.
void normalise(std::span<float> values, std::size_t run, const HeldSlice* gains, float epsilon);

// The same, for part of a vector whose mean square is known.
void normalise_part(std::span<float> values, float square, const HeldSlice& gains, float epsilon);
float mean_square(std::span<const float> values);

inline constexpr float kExcluded = -std::numeric_limits<float>::infinity();
// The indices of the `count` largest values, largest first. Ties go to the lower index.
std::vector<int> best_of(std::span<const float> values, int count);

inline float sigmoid(float value) {
  return 1 / (1 + std::exp(-value));
}
inline float softplus(float value) {
  return std::max(value, 0.0F) + std::log1p(std::exp(-std::abs(value)));
}

// Each column of an entry is a softmax-weighted mean over `ratio` tokens. A token gives [values | gates], and
// with an `overlap` of 2 each of those is [for the next entry | for its own]. Without a bias there are no
// gates.
struct Pooling {
  int ratio = 1;
  int overlap = 1;
  int width = 0;
  const HeldSlice* bias = nullptr;
};
// The entry that this token completes, or nothing.
std::vector<float> pool_token(Cache& cache, int position, std::span<const float> projected,
                              const Pooling& pooling);
void round_entry(std::span<float> entry, std::size_t width, Format format);
// Gathered rows come rank by rank; this gives them in the step's order.
std::vector<std::size_t> in_step_order(const Activation& value);
// The runs of entries that a row of Select's output names, ascending, among its `set` of choices.
std::vector<int> chosen_runs(std::span<const float> row, const Indexer& indexer, int set, int parts);
void advance_state(const RankOp& on, const Recurrent& shard);
void join_streams(const RankOp& on);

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
void compute(const RankOp& on, const Select& action);
void compute(const RankOp& on, const SplitNorm& action);
void compute(const RankOp& on, const MixStreams& action);
void compute(const RankOp& on, const LookUp& action);
void compute(const RankOp& on, const TakePatches& action);
void compute(const RankOp& on, const PlacePatches& action);
void compute(const RankOp& on, const JoinPatches& action);

// A row of Route's output holds `top_k` experts and then their weights.
inline int chosen_expert(std::span<const float> route, int choice) {
  return static_cast<int>(route[choice]);
}

}  // namespace racktwin::emulator
