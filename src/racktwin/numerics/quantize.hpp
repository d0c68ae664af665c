#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "racktwin/numerics/format.hpp"
#include "racktwin/numerics/matrix_view.hpp"

namespace racktwin {

// Libraries order NVFP4's FP32 operations differently, which changes a few codes in a thousand.
enum class Nvfp4Variant { transformer_engine, torchao };

// How an MX block's largest magnitude becomes its power-of-two scale. `floor` is OCP MX 1.0's rule.
enum class MxRule { floor, even, round_up, ceil };

// fp8_block scales weights by 128x128 and activations by 1x128. A cache counts as activations.
enum class Operand { weights, activations };

struct Quantization {
  Format format = Format::bf16;
  Operand operand = Operand::weights;
  // For fp8 and nvfp4: the largest magnitude of the whole tensor, where the matrix is only a shard of it or
  // the scale was calibrated. Larger values saturate. The default is the matrix's own.
  std::optional<float> tensor_amax;
  Nvfp4Variant nvfp4_variant = Nvfp4Variant::transformer_engine;
  // The default is round_up for MXFP8, as in Transformer Engine, and even for MXFP4, as in
  // compressed-tensors.
  std::optional<MxRule> mx_rule;
  // For the 8-bit formats: E5M2 in place of E4M3.
  bool e5m2 = false;
  // For fp8 and fp8_block.
  bool power_of_two_scales = false;
};

// value = element * (block scale * tensor_scale). Blocks run along rows; those at the edges may be short.
struct Quantized {
  Quantization how;
  std::size_t rows = 0;
  std::size_t columns = 0;
  // Row-major, each row starting on a byte.
  std::vector<std::uint8_t> elements;
  // Row-major, of type traits(how.format).scale.
  std::vector<std::uint8_t> scales;
  float tensor_scale = 1;
};

// NaN if the matrix holds one.
float largest_magnitude(ConstMatrix values);

// These are threaded when the matrix is large. A format with scales throws InputError on NaN or infinity.
Quantized quantize(ConstMatrix values, const Quantization& how);
void dequantize(const Quantized& packed, Matrix values);
// The same values as quantize then dequantize, in place, holding only a row of codes at a time.
void round_trip(Matrix values, const Quantization& how);

}  // namespace racktwin
