// A head's state S has a row for each value of a key. Each token decays it, adds k w' to it, and reads q' S.
//   Mamba-2 (Dao and Gu, 2024):           w = step * v, and v also skips the state
//   gated delta (Yang et al., 2024):      w = sigmoid(b) * (v - k' S), with q and k of unit length
//   Kimi's delta rule (Kimi Linear, 2025): the same, with a decay for each row of S
#include <algorithm>

#include "racktwin/core/parallel.hpp"
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

// A sequence's state is one row: each head's S, and then the convolution's last inputs, oldest first.
std::span<float> state_of(const RankOp& on, std::size_t row) {
  return on.cache(Store::state, on.token(row).sequence).entries.row(0);
}

void convolve(const RankOp& on, std::size_t taps, Matrix output) {
  const std::size_t channels = output.columns;
  for (std::size_t row = 0; row < output.rows; ++row) {
    const std::span<const float> input = on.input(0).row(row).first(channels);
    const std::span<float> earlier = state_of(on, row).last((taps - 1) * channels);
    std::size_t channel = 0;
    for (const HeldSlice& held : on.weights) {
      for (std::size_t own = 0; held.slice.role == Role::convolution && own < held.matrix.rows;
           ++own, ++channel) {
        const std::span<const float> filter = held.matrix.row(own);
        float sum = filter.back() * input[channel] + (held.bias.empty() ? 0 : held.bias[own]);
        for (std::size_t tap = 0; tap + 1 < taps; ++tap)
          sum += filter[tap] * earlier[tap * channels + channel];
        output.row(row)[channel] = sum * sigmoid(sum);
      }
    }
    expect_fit(channel == channels, "a convolution has other channels than its heads");
    if (taps == 1) continue;
    std::ranges::copy(earlier.subspan(channels), earlier.begin());
    std::ranges::copy(input, earlier.last(channels).begin());
  }
}

// `mixed` is the token's [queries | keys | values].
void advance_head(const RankOp& on, const Recurrent& shard, std::size_t row, int head,
                  std::span<const float> mixed) {
  const bool is_mamba = shard.rule == Recurrent::Rule::mamba2;
  const bool is_kimi = shard.rule == Recurrent::Rule::kimi_delta;
  const int keys = shard.state_dim;
  const int group = head / (shard.heads / shard.groups);
  const std::span<const float> query = mixed.subspan(group * keys, keys);
  const std::span<const float> key = mixed.subspan((shard.groups + group) * keys, keys);
  const std::span<const float> value =
      mixed.last(shard.width()).subspan(head * shard.head_dim, shard.head_dim);
  const std::span<const float> scalars = on.input(0).row(row).subspan(mixed.size());
  const std::span<const float> steps =
      is_kimi ? on.input(1).row(row) : scalars.subspan(is_mamba ? 0 : shard.heads);
  const float* bias = on.weight(Role::decay_bias)->matrix.data;
  const float rate = std::exp(on.weight(Role::decay_rate)->matrix.data[head]);
  const float floor = on.conventions.decay_floor;
  const Matrix state{&state_of(on, row)[head * keys * value.size()], key.size(), value.size()};

  std::vector<float> written(value.size());
  for (int at = 0; at < keys; ++at) {
    const int index = is_kimi ? head * keys + at : head;
    const float step = steps[index] + bias[index];
    const float decay = std::exp(floor < 0 ? floor * sigmoid(rate * step) : -rate * softplus(step));
    for (float& each : state.row(at)) each *= decay;
    if (!is_mamba) add_scaled(state.row(at), -key[at], written);
  }
  add_scaled(value, 1, written);
  const float strength = is_mamba ? softplus(steps[head] + bias[head]) : sigmoid(scalars[head]);
  const std::span<float> result = on.output.values.row(row).subspan(head * value.size(), value.size());
  for (int at = 0; at < keys; ++at) {
    add_scaled(written, strength * key[at], state.row(at));
    add_scaled(state.row(at), query[at], result);
  }
  if (is_mamba) add_scaled(value, on.weight(Role::skip)->matrix.data[head], result);
}

}  // namespace

void advance_state(const RankOp& on, const Recurrent& shard) {
  Scratch scratch(on.output.rows.size(), shard.conv_channels());
  const Matrix mixed = scratch.matrix();
  convolve(on, shard.conv_kernel, mixed);
  const auto width = static_cast<float>(shard.state_dim);
  const std::size_t each = std::size_t{1} * shard.groups * shard.state_dim;
  for (std::size_t row = 0; row < mixed.rows && shard.rule != Recurrent::Rule::mamba2; ++row) {
    // Keys get unit length, and queries one over the root of their width.
    const std::span<float> both = mixed.row(row).first(2 * each);
    normalise(both, shard.state_dim, nullptr, 1e-6F / width);
    for (std::size_t at = 0; at < both.size(); ++at) both[at] /= at < each ? width : std::sqrt(width);
  }
  parallel_for(shard.heads, [&](std::size_t head) {
    for (std::size_t row = 0; row < mixed.rows; ++row)
      advance_head(on, shard, row, static_cast<int>(head), mixed.row(row));
  });
  round_values(on.output.values, on.program.activations);
}

}  // namespace racktwin::emulator
