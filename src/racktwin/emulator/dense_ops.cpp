// Ops that treat each row alike.
#include <algorithm>
#include <utility>

#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"
#include "racktwin/numerics/bands.hpp"
#include "racktwin/numerics/quantize.hpp"

namespace racktwin::emulator {
namespace {

template <typename Task>
void for_each_row(ConstMatrix shape, const Task& task) {
  for_each_band(shape.rows, shape.columns, [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end; ++row) task(row);
  });
}

}  // namespace

ConstMatrix RankOp::input(int index, int width) const {
  const Activation* found = inputs[index];
  expect_fit(found != nullptr && found->rows == output.rows, "an input has other rows than the output");
  expect_fit(width < 0 || std::cmp_equal(found->values.columns, width), "an input has the wrong width");
  return found->values;
}

void copy_matrix(ConstMatrix from, Matrix to) {
  expect_fit(from.rows == to.rows && from.columns == to.columns, "a copy changes shape");
  for (std::size_t row = 0; row < from.rows; ++row) std::ranges::copy(from.row(row), to.row(row).begin());
}

void round_values(Matrix values, Format format, std::optional<float> amax) {
  if (values.rows == 0 || values.columns == 0) return;
  round_trip(values, {.format = format, .operand = Operand::activations, .tensor_amax = amax});
}

void project(ConstMatrix input, Format has, std::span<const HeldSlice> weights, Format activations,
             Matrix output) {
  std::optional<Scratch> rounded;
  std::pair<Format, std::optional<float>> rounded_as;
  std::size_t column = 0;
  for (const HeldSlice& held : weights) {
    const std::pair wanted{held.slice.input_format(activations), held.tensor->input_amax};
    if (wanted.first != has && (!rounded || rounded_as != wanted)) {
      copy_matrix(input, rounded.emplace(input.rows, input.columns).matrix());
      round_values(rounded->matrix(), wanted.first, wanted.second);
      rounded_as = wanted;
    }
    const Matrix part = output.slice_columns(column, held.matrix.rows);
    matmul_transposed(wanted.first == has ? input : rounded->matrix(), held.matrix, part);
    for (std::size_t row = 0; row < part.rows && !held.bias.empty(); ++row)
      add_scaled(held.bias, 1, part.row(row));
    column += part.columns;
  }
}

void gated_activate(ConstMatrix input, Matrix output) {
  for_each_row(output, [&](std::size_t row) {
    gated_silu(input.row(row).first(output.columns), input.row(row).last(output.columns), output.row(row));
  });
}

void compute(const RankOp& on, const Embed& /*action*/) {
  const HeldSlice& table = on.weights[0];
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const int entry = on.step[on.output.rows[row]].id - table.slice.outputs.begin;
    if (entry < 0 || entry >= table.slice.outputs.size()) continue;
    std::ranges::copy(table.matrix.row(entry), on.output.values.row(row).begin());
  }
}

void compute(const RankOp& on, const Norm& action) {
  const ConstMatrix input = on.input(0).slice_columns(action.columns.begin, action.columns.size());
  const HeldSlice& gains = on.weights[0];
  const float epsilon = gains.slice.role == Role::query_norm ? on.conventions.attention_norm_epsilon
                                                             : on.conventions.norm_epsilon;
  for_each_row(input, [&](std::size_t row) {
    rms_norm(input.row(row), gains.matrix.data, epsilon, on.output.values.row(row));
  });
}

void compute(const RankOp& on, const Linear& /*action*/) {
  const ConstMatrix input = on.input(0, on.weights[0].slice.inputs.size());
  project(input, on.inputs[0]->format, on.weights, on.program.activations, on.output.values);
}

void compute(const RankOp& on, const Pointwise& action) {
  const Matrix output = on.output.values;
  if (action.kind == Pointwise::Kind::gated_activate)
    return gated_activate(on.input(0, 2 * on.op.width), output);
  expect_fit(action.kind == Pointwise::Kind::add, "a pointwise op that is not emulated");
  const ConstMatrix first = on.input(0, on.op.width);
  const ConstMatrix second = on.input(1, on.op.width);
  for_each_row(output, [&](std::size_t row) {
    std::ranges::copy(first.row(row), output.row(row).begin());
    add_scaled(second.row(row), 1, output.row(row));
  });
}

void compute(const RankOp& on, const View& action) {
  const RowList& wanted = on.output.rows;
  std::size_t found = 0;
  for (const Activation* input : on.inputs) {
    if (input == nullptr) continue;
    expect_fit(std::cmp_less_equal(action.first_column + on.op.width, input->values.columns),
               "a view is too wide");
    for (std::size_t row = 0; row < input->rows.size(); ++row) {
      const auto place = std::ranges::lower_bound(wanted, input->rows[row]);
      if (place == wanted.end() || *place != input->rows[row]) continue;
      std::ranges::copy(input->values.row(row).subspan(action.first_column, on.op.width),
                        on.output.values.row(place - wanted.begin()).begin());
      ++found;
    }
  }
  expect_fit(found == wanted.size(), "a row to view is not in the inputs");
}

void compute(const RankOp& on, const TakeRows& /*action*/) {
  const Activation& input = *on.inputs[0];
  auto next = input.rows.begin();
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    next = std::find(next, input.rows.end(), on.output.rows[row]);
    expect_fit(next != input.rows.end(), "a row to take is not in the input");
    copy_matrix(input.values.slice_rows(next - input.rows.begin(), 1), on.output.values.slice_rows(row, 1));
  }
}

}  // namespace racktwin::emulator
