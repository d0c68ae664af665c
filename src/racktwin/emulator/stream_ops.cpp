// Hyper-connections, as in Xie et al., mHC: Manifold-Constrained Hyper-Connections (2025). From a token's n
// streams come n weights to read them by, n to write by, and an n x n matrix that mixes them.
#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

// Before any sigmoid or softmax. The bias ends in a scale for each of the three parts that there are.
Scratch stream_logits(const RankOp& on, std::size_t streams) {
  const ConstMatrix input = on.input(0);
  const ConstMatrix mix = on.weight(Role::stream_mix)->matrix;
  const float* bias = on.weight(Role::stream_bias)->matrix.data;
  Scratch normed(input.rows, input.columns);
  Scratch logits(input.rows, mix.rows);
  copy_matrix(input, normed.matrix());
  normalise({normed.matrix().data, input.rows * input.columns}, input.columns, nullptr,
            on.conventions.norm_epsilon);
  matmul_transposed(normed.matrix(), mix, logits.matrix());
  for (std::size_t row = 0; row < input.rows; ++row) {
    const std::span<float> own = logits.matrix().row(row);
    for (std::size_t at = 0; at < own.size(); ++at)
      own[at] = own[at] * bias[mix.rows + std::min<std::size_t>(at / streams, 2)] + bias[at];
  }
  return logits;
}

void read_streams(const RankOp& on, bool averages) {
  const std::size_t hidden = on.op.width;
  const std::size_t streams = on.input(0).columns / hidden;
  Scratch logits = stream_logits(on, streams);
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      const float weight = averages
                               ? 1 / static_cast<float>(streams)
                               : sigmoid(logits.matrix().row(row)[stream]) + on.conventions.stream_epsilon;
      add_scaled(on.input(0).row(row).subspan(stream * hidden, hidden), weight, on.output.values.row(row));
    }
  }
}

// Sinkhorn and Knopp's iteration, towards rows and columns that each sum to 1. A softmax is its first
// half-round.
void balance(Matrix square, const Conventions& conventions) {
  const std::size_t size = square.rows;
  for (std::size_t row = 0; row < size; ++row) {
    softmax(square.row(row), 1);
    for (float& value : square.row(row)) value += conventions.stream_epsilon;
  }
  for (int half = 1; half < 2 * conventions.sinkhorn_rounds; ++half) {
    const std::size_t along = half % 2 == 0 ? 1 : size;
    const std::size_t across = size / along;
    for (std::size_t line = 0; line < size; ++line) {
      float sum = conventions.stream_epsilon;
      for (std::size_t at = 0; at < size; ++at) sum += square.data[line * across + at * along];
      for (std::size_t at = 0; at < size; ++at) square.data[line * across + at * along] /= sum;
    }
  }
}

}  // namespace

void join_streams(const RankOp& on) {
  read_streams(on, on.conventions.averages_streams);
}

void compute(const RankOp& on, const MixStreams& action) {
  if (action.side == MixStreams::Side::read) return read_streams(on, false);
  const std::size_t streams = action.streams;
  const std::size_t hidden = on.op.width / streams;
  const ConstMatrix before = on.input(0, on.op.width);
  const ConstMatrix update = on.input(1, static_cast<int>(hidden));
  Scratch logits = stream_logits(on, streams);
  for (std::size_t row = 0; row < before.rows; ++row) {
    const std::span<float> own = logits.matrix().row(row);
    const Matrix mix{&own[2 * streams], streams, streams};
    balance(mix, on.conventions);
    for (std::size_t to = 0; to < streams; ++to) {
      const std::span<float> after = on.output.values.row(row).subspan(to * hidden, hidden);
      add_scaled(update.row(row), 2 * sigmoid(own[streams + to]), after);
      for (std::size_t from = 0; from < streams; ++from)
        add_scaled(before.row(row).subspan(from * hidden, hidden), mix.row(from)[to], after);
    }
  }
}

}  // namespace racktwin::emulator
