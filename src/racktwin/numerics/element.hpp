#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace racktwin {

// How one number is stored. int4 holds -8 to 7 as the value plus 8, and int8 is in two's complement.
enum class Element { fp32, fp16, bf16, e4m3, e5m2, e2m1, e8m0, int4, int8 };

struct ElementTraits {
  int bits;
  int mantissa_bits;
  int bias;
  float largest;
};

const ElementTraits& traits(Element element);

// Element 2i of a 4-bit type is the low nibble of byte i.
std::size_t packed_bytes(Element element, std::size_t count);

// One factor for each run of `block` values; the last run may be short. The default is 1 for all.
struct BlockFactors {
  static constexpr std::size_t kMultiple = 16;
  static constexpr std::size_t kWhole = std::size_t{1} << 62;
  static constexpr float kOne = 1;

  const float* factors = &kOne;
  // A multiple of kMultiple.
  std::size_t block = kWhole;
};

// Multiplies, then rounds once to nearest, ties to even (E8M0: away), and saturates at the largest finite
// value. NaN stays NaN, which int8 and the 4-bit types lack: the caller keeps it from them.
void encode(Element element, std::span<const float> values, std::uint8_t* codes, BlockFactors scale = {});
// Widens exactly, then multiplies. `codes` need no alignment.
void decode(Element element, const std::uint8_t* codes, std::span<float> values, BlockFactors scale = {});

// The largest magnitude in each run of `block` values, or NaN where the run holds one.
void block_maxima(std::span<const float> values, std::size_t block, float* maxima);
float largest_magnitude(std::span<const float> values);

}  // namespace racktwin
