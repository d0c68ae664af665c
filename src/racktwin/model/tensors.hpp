#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/model/model.hpp"

// The whole, unsharded sizes of a model's weights and cache.
namespace racktwin {

// `copies` matrices of [outputs, inputs]. A vector, such as a norm's, has one input.
struct TensorShape {
  Role role = Role::embedding;
  int outputs = 0;
  int inputs = 0;
  int copies = 1;

  std::int64_t elements() const { return std::int64_t{outputs} * inputs * copies; }
};

std::vector<TensorShape> tensors_of(const BlockShape& shape, int hidden);
// With those that the model gives to each of its blocks.
std::vector<TensorShape> tensors_of(const BlockShape& shape, const Model& model);
// Those that are in no block.
std::vector<TensorShape> tensors_of(const Model& model);

// Rows of a tensor that hold `width` values for each of `count` heads or groups.
struct TensorPart {
  std::string_view name;
  int count = 0;
  int width = 1;

  int rows() const { return count * width; }
};

// Of Role::recurrent_input in the delta rules and Mamba-2, in order: queries, keys and values (Mamba's C, B
// and x), which are also the convolution's; write strengths b; steps a; and output gates z. Some have no
// rows.
std::vector<TensorPart> input_parts(const Recurrent& block);

// One sequence's cache in one block, as a function of its length s:
//   per_token * s + per_window_token * min(s, window) + fixed
struct CacheShape {
  Bytes per_token;
  Bytes per_window_token;
  int window = 0;
  Bytes fixed;

  Bytes at(double tokens) const;
};

CacheShape cache_of(const BlockShape& shape, Format cache_format);

// Without the draft layer. A tied head counts once.
std::int64_t parameters(const Model& model);
// Those that one token uses, the embedding included.
std::int64_t active_parameters(const Model& model);
Bytes weight_bytes(const Model& model);
Bytes cache_bytes(const Model& model, double tokens, Format cache_format);

// The format that holds the most weights.
Format main_format(const Model& model);

}  // namespace racktwin
