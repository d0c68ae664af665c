#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "racktwin/emulator/checkpoint.hpp"

namespace racktwin {

// How one tensor of the model is spread over stored ones.
struct TensorLayout {
  TensorInfo info;
  const StoredTensor* elements = nullptr;
  Element element = Element::fp32;

  const StoredTensor* scales = nullptr;
  Element scale = Element::fp32;
  // Blocks start afresh in each matrix of a stack of experts.
  std::size_t matrix_rows = 1;
  std::size_t block_rows = 1;
  std::size_t block_columns = BlockFactors::kWhole;
  // NVFP4's tensor scale, which Model-Optimizer multiplies by and compressed-tensors divides by.
  float multiplier = 1;
  float divisor = 1;

  void decode_rows(std::size_t first_row, Matrix values) const;
};

// The stored tensor that holds `name`'s elements, or null.
const StoredTensor* find_elements(const StoredTensors& stored, const std::string& name);
// The model's name for a stored tensor, or nothing for a scale.
std::optional<std::string> model_name(const std::string& stored_name);

// Tells the layout from the names, dtypes and shapes alone. Errors leave it to the caller to say `name`.
TensorLayout find_layout(const StoredTensors& stored, const std::string& name);

}  // namespace racktwin
