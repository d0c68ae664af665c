#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

// The GPU's narrow number formats, bit for bit: see docs/numerics.md. Matrices are row-major, and blocks run
// along rows. An unknown format, a wrong size, or NaN or infinity in a format with scales throws
// std::invalid_argument.
#pragma GCC visibility push(default)
namespace racktwin::v1 {

struct Quantization {
  // nvfp4, mxfp4, mxfp8, fp8, fp8_block, int4, bf16, fp16 or fp32.
  std::string format;
  // fp8_block scales activations by 1x128, and weights by 128x128.
  bool activations = false;
  // For fp8 and nvfp4: the whole tensor's largest magnitude, where this is a shard of it.
  std::optional<float> tensor_amax = std::nullopt;
};

// value = element * block scale * tensor_scale
struct Quantized {
  Quantization how;
  std::size_t rows = 0;
  std::size_t columns = 0;
  // Each row starts on a byte. Of two 4-bit elements, the first is the low nibble.
  std::vector<std::uint8_t> elements;
  // Row-major, in the format's own scale type.
  std::vector<std::uint8_t> scales;
  float tensor_scale = 1;
};

Quantized quantize(std::span<const float> values, std::size_t columns, const Quantization& how);
void dequantize(const Quantized& packed, std::span<float> values);
// Both in place, without holding the codes.
void round_trip(std::span<float> values, std::size_t columns, const Quantization& how);

}  // namespace racktwin::v1
#pragma GCC visibility pop

namespace racktwin {
using namespace v1;
}
