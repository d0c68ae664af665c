#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/emulator/safetensors.hpp"
#include "racktwin/numerics/format.hpp"
#include "racktwin/numerics/matrix_view.hpp"

namespace racktwin {

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

// A tensor as the model sees it, however it is packed.
struct TensorInfo {
  Shape shape;
  // `columns` is the last extent and `rows` the product of the others, so a vector is one row.
  std::size_t rows = 0;
  std::size_t columns = 0;
  Format format = Format::fp32;
  // The largest input magnitude that calibration saw, where the checkpoint fixes the activations' scale.
  // It is what Quantization::tensor_amax takes.
  std::optional<float> input_amax;
};

// The weights of a model, memory-mapped and decoded on demand. Tensors go by their unquantised names:
// "up_proj.weight" also finds "up_proj.weight_packed" and its scales, and gpt-oss's "down_proj" finds
// "down_proj_blocks". Any thread may read. Every fault is an InputError that names the tensor.
class Checkpoint {
 public:
  // A folder, a .safetensors file, or the index of several.
  explicit Checkpoint(const std::string& path);

  bool contains(const std::string& name) const;
  // Sorted, without the scales.
  std::vector<std::string> names() const;
  TensorInfo info(const std::string& name) const;
  // Throws unless the tensor has the shape that the model's config implies.
  void require_shape(const std::string& name, const Shape& shape) const;

  // Fills `values` with whole rows from `first_row` on. Refuses NaN and infinity.
  void read_rows(const std::string& name, std::size_t first_row, Matrix values) const;
  std::vector<float> read(const std::string& name) const;

  // A matrix of 32-bit or 64-bit integers, each from 0 to below `limit`.
  std::vector<float> read_indices(const std::string& name, const Shape& shape, int limit) const;

  // Drops the tensor's mapped pages, so that a model larger than memory can stream. It stays readable.
  void release(const std::string& name) const;

 private:
  std::string path_;
  StoredTensors stored_;
};

}  // namespace racktwin
