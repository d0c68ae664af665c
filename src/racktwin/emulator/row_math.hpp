#pragma once

#include <span>

// Vectorised arithmetic on one row. The spans of a call have the same size.
namespace racktwin::emulator {

// sums += factor * values
void add_scaled(std::span<const float> values, float factor, std::span<float> sums);

// `result` may be `values`.
void rms_norm(std::span<const float> values, const float* weights, float epsilon, std::span<float> result);

// result = gates * sigmoid(gates) * values
void gated_silu(std::span<const float> gates, std::span<const float> values, std::span<float> result);

// The weights sum to 1. The nearer `centre` is to the result, the less is lost to rounding.
double weighted_mean(std::span<const float> values, std::span<const float> weights, float centre);

// Replaces `values`, which are not empty, by softmax(scale * values). Returns log(sum(exp(scale * values))).
float softmax(std::span<float> values, float scale);

}  // namespace racktwin::emulator
