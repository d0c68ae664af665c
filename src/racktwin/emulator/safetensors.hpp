#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace racktwin {

using Shape = std::vector<std::size_t>;

// A tensor as a .safetensors file holds it. It keeps the file mapped.
struct StoredTensor {
  std::string name;
  // The file's own word: BF16, F8_E4M3, U8.
  std::string dtype;
  Shape shape;
  std::span<const std::uint8_t> bytes;
  std::shared_ptr<const void> mapping;

  // Gives back the memory that reading took. A later read fetches from the file again.
  void release() const;
};

// Maps the file and checks its header against its size; no tensor is read.
std::vector<StoredTensor> map_safetensors(const std::string& path);

std::size_t count_of(const Shape& shape);
// As in [576, 1536].
std::string shape_text(const Shape& shape);

}  // namespace racktwin
