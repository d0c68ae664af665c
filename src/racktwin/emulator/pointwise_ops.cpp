// Norms, activations and gates.
#include <algorithm>
#include <numbers>
#include <numeric>

#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"
#include "racktwin/numerics/bands.hpp"

namespace racktwin::emulator {
namespace {

template <typename Task>
void for_each_row(ConstMatrix shape, const Task& task) {
  for_each_band(shape.rows, shape.columns, [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end; ++row) task(row);
  });
}

// Hendrycks and Gimpel, Gaussian Error Linear Units (2016).
float activated(const Nonlinearity& nonlinearity, float x) {
  constexpr float kRootOfTwoOverPi = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  switch (nonlinearity.kind) {
    case Nonlinearity::Kind::silu:
      return x * sigmoid(nonlinearity.slope * x);
    case Nonlinearity::Kind::gelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<float>));
    case Nonlinearity::Kind::gelu_tanh:
      return x / 2 * (1 + std::tanh(kRootOfTwoOverPi * (x + 0.044715F * x * x * x)));
    case Nonlinearity::Kind::relu_squared:
      break;
  }
  return x > 0 ? x * x : 0;
}

float epsilon_for(const Conventions& conventions, Role role) {
  if (role == Role::query_norm || role == Role::key_norm) return conventions.attention_norm_epsilon;
  return role == Role::output_norm ? conventions.output_norm_epsilon : conventions.norm_epsilon;
}

void gate_row(const RankOp& on, const Pointwise& action, std::span<const float> gates,
              std::span<float> values) {
  using Kind = Pointwise::Kind;
  const auto norm = [&] {
    normalise(values, action.run, on.weight(Role::recurrent_norm), on.conventions.norm_epsilon);
  };
  if (action.run > 0 && action.kind != Kind::silu_gate_normed) norm();
  if (action.kind == Kind::normed_silu_gate || action.kind == Kind::silu_gate_normed) {
    gated_silu(gates.last(values.size()), values, values);
  } else {
    for (std::size_t at = 0; at < values.size(); ++at)
      values[at] *= sigmoid(gates.size() == 1 ? gates[0] : gates.last(values.size())[at]);
  }
  if (action.run > 0 && action.kind == Kind::silu_gate_normed) norm();
}

float match(std::span<const float> keys, std::span<const float> query) {
  float sum = 0;
  for (std::size_t at = 0; at < keys.size(); ++at) sum += keys[at] * query[at % query.size()];
  return sum * std::sqrt(static_cast<float>(query.size())) / static_cast<float>(keys.size());
}

}  // namespace

float mean_square(std::span<const float> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0F) /
         static_cast<float>(values.size());
}

void normalise_part(std::span<float> values, float square, const HeldSlice& gains, float epsilon) {
  const float root = std::sqrt(square + epsilon);
  for (std::size_t at = 0; at < values.size(); ++at) values[at] *= gains.matrix.data[at] / root;
}

void activate(const Nonlinearity& nonlinearity, ConstMatrix input, Matrix output) {
  const bool is_gated = input.columns > output.columns;
  const float limit = nonlinearity.limit > 0 ? nonlinearity.limit : std::numeric_limits<float>::infinity();
  for_each_row(output, [&](std::size_t row) {
    const std::span<const float> gates = input.row(row).first(output.columns);
    const std::span<const float> values = input.row(row).last(output.columns);
    if (is_gated && nonlinearity == Nonlinearity()) return gated_silu(gates, values, output.row(row));
    for (std::size_t at = 0; at < gates.size(); ++at) {
      const float factor = is_gated ? std::clamp(values[at], -limit, limit) + nonlinearity.shift : 1;
      output.row(row)[at] = activated(nonlinearity, std::min(gates[at], limit)) * factor;
    }
  });
}

void normalise(std::span<float> values, std::size_t run, const HeldSlice* gains, float epsilon) {
  for (std::size_t first = 0; first < values.size(); first += run) {
    const std::span<float> own = values.subspan(first, run);
    if (gains == nullptr) {
      const float scale = 1 / std::sqrt(mean_square(own) + epsilon);
      for (float& value : own) value *= scale;
      continue;
    }
    if (!gains->bias.empty()) {
      const float mean = std::accumulate(own.begin(), own.end(), 0.0F) / static_cast<float>(run);
      for (float& value : own) value -= mean;
    }
    // The gains are one run's, or all runs'.
    rms_norm(own, gains->matrix.data + first % gains->matrix.rows, epsilon, own);
    if (!gains->bias.empty()) add_scaled(gains->bias, 1, own);
  }
}

void compute(const RankOp& on, const Norm& action) {
  const ConstMatrix input = on.input(0).slice_columns(action.columns.begin, action.columns.size());
  const HeldSlice& gains = on.weights[0];
  for_each_row(input, [&](std::size_t row) {
    const std::span<float> output = on.output.values.row(row);
    std::ranges::copy(input.row(row), output.begin());
    normalise(output, output.size(), &gains, epsilon_for(on.conventions, gains.slice.role));
  });
}

void compute(const RankOp& on, const SplitNorm& action) {
  copy_matrix(on.input(0), on.output.values);
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    for (std::size_t index = 0; index < on.weights.size(); ++index) {
      const auto [columns, slot] = action.spans[index];
      const HeldSlice& gains = on.weights[index];
      normalise_part(on.output.values.row(row).subspan(columns.begin, columns.size()),
                     on.input(1).row(row)[slot], gains, epsilon_for(on.conventions, gains.slice.role));
    }
  }
}

void compute(const RankOp& on, const Pointwise& action) {
  using Kind = Pointwise::Kind;
  const Matrix output = on.output.values;
  if (action.kind == Kind::join_streams) return join_streams(on);
  if (action.kind == Kind::activate || action.kind == Kind::gated_activate) {
    const int width = (action.kind == Kind::activate ? 1 : 2) * on.op.width;
    return activate(on.block.nonlinearity, on.input(0, width), output);
  }
  const ConstMatrix first =
      on.input(0, action.kind == Kind::match || action.kind == Kind::repeat ? -1 : on.op.width);
  const ConstMatrix second =
      action.kind == Kind::repeat ? first : on.input(1, action.kind == Kind::add ? on.op.width : -1);
  for_each_row(output, [&](std::size_t row) {
    const std::span<float> values = output.row(row);
    if (action.kind == Kind::match) {
      values[0] = match(first.row(row), second.row(row));
      return;
    }
    for (std::size_t at = 0; at < values.size(); at += first.columns)
      std::ranges::copy(first.row(row), values.subspan(at).begin());
    if (action.kind == Kind::repeat) return;
    if (action.kind != Kind::add) return gate_row(on, action, second.row(row), values);
    add_scaled(second.row(row), 1, values);
    for (const HeldSlice& scale : on.weights) {
      for (float& value : values) value *= scale.matrix.data[0];
    }
  });
}

}  // namespace racktwin::emulator
