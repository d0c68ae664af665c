#pragma once

#include <cstddef>
#include <span>

namespace racktwin {

// A row-major matrix in someone else's memory. Slices copy nothing.
template <typename Value>
struct MatrixView {
  Value* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  // Values from the start of one row to the start of the next.
  std::size_t stride = columns;

  std::span<Value> row(std::size_t index) const { return {data + index * stride, columns}; }
  MatrixView slice_rows(std::size_t first, std::size_t count) const {
    return {data + first * stride, count, columns, stride};
  }
  MatrixView slice_columns(std::size_t first, std::size_t count) const {
    return {data + first, rows, count, stride};
  }
  operator MatrixView<const Value>() const { return {data, rows, columns, stride}; }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

}  // namespace racktwin
