#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "racktwin/core/units.hpp"
#include "racktwin/numerics/element.hpp"

namespace racktwin {

enum class Format { fp32, fp16, bf16, fp8, fp8_block, mxfp8, nvfp4, mxfp4, int4, int8 };

// The tensor-core rate that a format's products run at, where the GPU has it.
enum class Arithmetic { fp32, bf16, fp8, fp4 };

// One row for each number format, shared by cost and the emulator.
struct FormatTraits {
  std::string_view name;
  int element_bits;
  // One scale of `scale_bits` covers this many outputs by this many inputs. A scale for the whole
  // tensor, or for each whole row, counts as none.
  int block_rows;
  int block_columns;
  int scale_bits;
  Arithmetic arithmetic;
  // The types that the emulator encodes elements and block scales in.
  Element element;
  std::optional<Element> scale;
  bool has_tensor_scale;

  bool scales_whole_rows() const { return scale && scale_bits == 0; }
};

const FormatTraits& traits(Format format);
std::string_view name_of(Format format);
// Takes the usual other spellings too: bfloat16, fp8_e4m3, fp4, w8a8_int8.
Format parse_format(std::string_view name);

// Block scales included.
Bytes bytes_per_element(Format format);

// How one weight matrix is stored and multiplied.
struct WeightFormat {
  Format format = Format::bf16;
  // Weights are widened to 16 bits for the product, and activations are not quantised (W4A16).
  bool weight_only = false;
  // Of an INT4 checkpoint whose groups are not the format's own: a zero point is as wide as a weight.
  bool has_zero_points = false;
  std::uint16_t group = 0;

  friend auto operator<=>(WeightFormat, WeightFormat) = default;
};

Bytes bytes_per_element(WeightFormat weights);

}  // namespace racktwin
