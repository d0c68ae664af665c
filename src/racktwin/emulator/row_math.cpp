#include "racktwin/emulator/row_math.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "racktwin/numerics/vector_targets.hpp"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "racktwin/emulator/row_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace racktwin::emulator::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::size_t;

constexpr hn::ScalableTag<float> kFloats;
using Floats = hn::Vec<decltype(kFloats)>;
constexpr size_t kLanes = hn::MaxLanes(kFloats);
constexpr float kLowest = -std::numeric_limits<float>::infinity();

// Lanes past the end of the row hold `padding`.
HWY_INLINE Floats load(std::span<const float> row, size_t at, float padding = 0) {
  if (at + kLanes <= row.size()) return hn::LoadU(kFloats, &row[at]);
  std::array<float, kLanes> lanes{};
  lanes.fill(padding);
  std::ranges::copy(row.subspan(at), lanes.begin());
  return hn::LoadU(kFloats, lanes.data());
}

HWY_INLINE void store(Floats values, std::span<float> row, size_t at) {
  if (at + kLanes <= row.size()) return hn::StoreU(values, kFloats, &row[at]);
  std::array<float, kLanes> lanes{};
  hn::StoreU(values, kFloats, lanes.data());
  std::copy_n(lanes.begin(), row.size() - at, &row[at]);
}

// Zero below e^-60, since products with smaller values would be subnormal, which is slow.
HWY_INLINE Floats bounded_exp(Floats powers) {
  const Floats least = hn::Set(kFloats, -60);
  const Floats bounded = hn::Min(hn::Max(powers, least), hn::Set(kFloats, 60));
  return hn::IfThenZeroElse(powers < least, hn::Exp(kFloats, bounded));
}

void add_scaled_row(std::span<const float> values, float factor, std::span<float> sums) {
  for (size_t at = 0; at < values.size(); at += kLanes) {
    store(hn::MulAdd(load(values, at), hn::Set(kFloats, factor), load(sums, at)), sums, at);
  }
}

void rms_norm_row(std::span<const float> values, const float* weights, float epsilon,
                  std::span<float> result) {
  Floats squares = hn::Zero(kFloats);
  for (size_t at = 0; at < values.size(); at += kLanes) {
    const Floats some = load(values, at);
    squares = hn::MulAdd(some, some, squares);
  }
  const float mean = hn::GetLane(hn::SumOfLanes(kFloats, squares)) / static_cast<float>(values.size());
  const Floats scale = hn::Set(kFloats, 1 / std::sqrt(mean + epsilon));
  for (size_t at = 0; at < values.size(); at += kLanes) {
    store(load(values, at) * scale * load({weights, values.size()}, at), result, at);
  }
}

void gated_silu_row(std::span<const float> gates, std::span<const float> values, std::span<float> result) {
  for (size_t at = 0; at < gates.size(); at += kLanes) {
    const Floats gate = load(gates, at);
    store(gate / (hn::Set(kFloats, 1) + bounded_exp(hn::Neg(gate))) * load(values, at), result, at);
  }
}

double weighted_mean_row(std::span<const float> values, std::span<const float> weights, float centre) {
  Floats sums = hn::Zero(kFloats);
  for (size_t at = 0; at < values.size(); at += kLanes)
    sums = hn::MulAdd(load(values, at) - hn::Set(kFloats, centre), load(weights, at), sums);
  return static_cast<double>(centre) + hn::GetLane(hn::SumOfLanes(kFloats, sums));
}

float softmax_row(std::span<float> values, float scale) {
  Floats most = hn::Set(kFloats, kLowest);
  for (size_t at = 0; at < values.size(); at += kLanes) most = hn::Max(most, load(values, at, kLowest));
  most = hn::MaxOfLanes(kFloats, most);
  Floats sums = hn::Zero(kFloats);
  for (size_t at = 0; at < values.size(); at += kLanes) {
    const Floats weights = bounded_exp((load(values, at, kLowest) - most) * hn::Set(kFloats, scale));
    sums = sums + weights;
    store(weights, values, at);
  }
  const float sum = hn::GetLane(hn::SumOfLanes(kFloats, sums));
  for (size_t at = 0; at < values.size(); at += kLanes) {
    store(load(values, at) * hn::Set(kFloats, 1 / sum), values, at);
  }
  return hn::GetLane(most) * scale + std::log(sum);
}

}  // namespace
}  // namespace racktwin::emulator::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace racktwin::emulator {
namespace {

HWY_EXPORT(add_scaled_row);
HWY_EXPORT(rms_norm_row);
HWY_EXPORT(gated_silu_row);
HWY_EXPORT(weighted_mean_row);
HWY_EXPORT(softmax_row);

}  // namespace

void add_scaled(std::span<const float> values, float factor, std::span<float> sums) {
  HWY_DYNAMIC_DISPATCH(add_scaled_row)(values, factor, sums);
}

void rms_norm(std::span<const float> values, const float* weights, float epsilon, std::span<float> result) {
  HWY_DYNAMIC_DISPATCH(rms_norm_row)(values, weights, epsilon, result);
}

void gated_silu(std::span<const float> gates, std::span<const float> values, std::span<float> result) {
  HWY_DYNAMIC_DISPATCH(gated_silu_row)(gates, values, result);
}

double weighted_mean(std::span<const float> values, std::span<const float> weights, float centre) {
  return HWY_DYNAMIC_DISPATCH(weighted_mean_row)(values, weights, centre);
}

float softmax(std::span<float> values, float scale) {
  return HWY_DYNAMIC_DISPATCH(softmax_row)(values, scale);
}

}  // namespace racktwin::emulator
#endif
