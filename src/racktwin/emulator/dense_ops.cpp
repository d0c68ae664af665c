// Products, and ops that move rows.
#include <algorithm>
#include <utility>

#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"
#include "racktwin/numerics/quantize.hpp"

namespace racktwin::emulator {

const HeldSlice* RankOp::weight(Role role) const {
  const auto found = std::ranges::find(weights, role, [](const HeldSlice& held) { return held.slice.role; });
  return found == weights.end() ? nullptr : &*found;
}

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

void compute(const RankOp& on, const Embed& /*action*/) {
  const HeldSlice& table = on.weights[0];
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const Token& token = on.token(row);
    const int entry = token.id - table.slice.outputs.begin;
    if (entry < 0 || entry >= table.slice.outputs.size()) continue;
    const std::span<float> output = on.output.values.row(row);
    if (token.picture_row >= 0) {
      std::ranges::copy(on.cache(Store::pictures, token.sequence).entries.row(token.picture_row),
                        output.begin());
      continue;
    }
    add_scaled(table.matrix.row(entry), on.conventions.embedding_factor, output);
    if (on.conventions.norms_embedding)
      normalise(output, output.size(), nullptr, on.conventions.norm_epsilon);
  }
}

// The hash is a stand-in, since no checkpoint's table is read: any other would split in the same way.
void compute(const RankOp& on, const LookUp& action) {
  constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;
  const Lookup& block = action.block;
  const HeldSlice& table = on.weights[0];
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    for (int read = 0; read < block.reads; ++read) {
      std::uint64_t hash = read + 1;
      for (const int id : std::span(on.token(row).recent).first(2 + read % (block.ngram - 1)))
        hash = (hash + id) * kGolden;
      const int entry = static_cast<int>((hash >> 32) % block.rows) - table.slice.outputs.begin;
      if (entry < 0 || entry >= table.slice.outputs.size()) continue;
      std::ranges::copy(table.matrix.row(entry),
                        on.output.values.row(row).subspan(read * block.width).begin());
    }
  }
}

void compute(const RankOp& on, const Linear& action) {
  const std::size_t inputs = on.weights[0].slice.inputs.size();
  const ConstMatrix input = on.input(0, action.groups * static_cast<int>(inputs));
  const Matrix output = on.output.values;
  if (action.groups == 1) project(input, on.inputs[0]->format, on.weights, on.program.activations, output);
  // A group has a slice to itself, or a run of the only slice.
  const std::size_t outputs = output.columns / action.groups;
  for (std::size_t group = 0; action.groups > 1 && std::cmp_less(group, action.groups); ++group) {
    HeldSlice own = on.weights[group % on.weights.size()];
    if (on.weights.size() == 1) own.matrix = own.matrix.slice_rows(group * outputs, outputs);
    project(input.slice_columns(group * inputs, inputs), on.inputs[0]->format, {&own, 1},
            on.program.activations, output.slice_columns(group * outputs, outputs));
  }
  const float cap = on.conventions.logit_cap;
  const float factor = on.conventions.logit_factor;
  if (on.op.work != Work::head || (cap == 0 && factor == 1)) return;
  for (float& logit : std::span(output.data, output.rows * output.columns))
    logit = cap > 0 ? cap * std::tanh(logit * factor / cap) : logit * factor;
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
