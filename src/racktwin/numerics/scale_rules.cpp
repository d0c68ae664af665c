#include "racktwin/numerics/scale_rules.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace racktwin {
namespace {

constexpr float kHuge = std::numeric_limits<float>::max();
constexpr float kLargestE2m1 = 6;
constexpr float kLargestNvfp4 = kLargestE2m1 * 448;
constexpr int kMantissaBits = 23;
constexpr std::int32_t kMantissaField = (1 << kMantissaBits) - 1;

// What takes `amax` to `largest`, by Transformer Engine's rule.
float stretch(float amax, float largest, bool power_of_two = false) {
  if (amax == 0) return 1;
  const float scale = std::min(largest / amax, kHuge);
  return power_of_two ? std::bit_cast<float>(std::bit_cast<std::int32_t>(scale) & ~kMantissaField) : scale;
}

// Elements are scaled by the scale as stored, not as computed.
void round_scales(Element element, std::span<float> blocks, std::uint8_t* scales) {
  encode(element, blocks, scales);
  decode(element, scales, blocks);
}

// The E8M0 byte. Every rule carries some mantissas into the exponent field, then drops the mantissa.
int mx_scale(float amax, MxRule rule, const ElementTraits& element) {
  if (rule == MxRule::round_up) {
    const auto bits = std::bit_cast<std::int32_t>(amax * (1 / element.largest));
    return bits <= 1 << (kMantissaBits - 1) ? 0 : (bits + kMantissaField) >> kMantissaBits;
  }
  std::int32_t carry = 0;
  if (rule == MxRule::even) carry = 1 << (kMantissaBits - element.mantissa_bits - 1);
  if (rule == MxRule::ceil) carry = kMantissaField;
  const int top_exponent = (std::bit_cast<std::int32_t>(element.largest) >> kMantissaBits) - 127;
  return std::max(((std::bit_cast<std::int32_t>(amax) + carry) >> kMantissaBits) - top_exponent, 0);
}

void scale_mx(const Quantization& how, std::span<float> blocks, std::uint8_t* scales) {
  const MxRule rule = how.mx_rule.value_or(how.format == Format::mxfp4 ? MxRule::even : MxRule::round_up);
  const ElementTraits& element = traits(element_of(how));
  for (float& block : blocks) {
    const int byte = mx_scale(block, rule, element);
    *scales++ = static_cast<std::uint8_t>(byte);
    block = std::bit_cast<float>((254 - byte) << kMantissaBits);
  }
}

void scale_fp8_blocks(const Quantization& how, std::span<float> blocks, std::uint8_t* scales) {
  const float largest = traits(element_of(how)).largest;
  for (float& block : blocks) {
    block = stretch(block, largest, how.power_of_two_scales);
    const float inverse = 1 / block;
    std::memcpy(scales, &inverse, sizeof(inverse));
    scales += sizeof(inverse);
  }
}

// Symmetric, as in torchao: `steps` of the scale span the largest magnitude.
void scale_integers(Format format, float steps, std::span<float> blocks, std::uint8_t* scales) {
  for (float& block : blocks) block = std::max(block / steps, std::numeric_limits<float>::min());
  round_scales(*traits(format).scale, blocks, scales);
  for (float& block : blocks) block = 1 / block;
}

}  // namespace

Element element_of(const Quantization& how) {
  const Element usual = traits(how.format).element;
  return how.e5m2 && usual == Element::e4m3 ? Element::e5m2 : usual;
}

ScaleRule::ScaleRule(const Quantization& how, float tensor_amax) : how_(how) {
  if (how.format == Format::fp8) {
    encode_scale_ = stretch(tensor_amax, traits(element_of(how)).largest, how.power_of_two_scales);
    tensor_scale_ = 1 / encode_scale_;
  } else if (how.format == Format::nvfp4 && tensor_amax > 0) {
    encode_scale_ = stretch(tensor_amax, kLargestNvfp4);
    tensor_scale_ = std::max(tensor_amax / kLargestNvfp4, 1 / kHuge);
  }
}

void ScaleRule::apply(std::span<float> blocks, std::uint8_t* scales) const {
  switch (how_.format) {
    case Format::nvfp4:
      return how_.nvfp4_variant == Nvfp4Variant::torchao ? nvfp4_torchao(blocks, scales)
                                                         : nvfp4_transformer_engine(blocks, scales);
    case Format::mxfp4:
    case Format::mxfp8:
      return scale_mx(how_, blocks, scales);
    case Format::fp8_block:
      return scale_fp8_blocks(how_, blocks, scales);
    case Format::int4:
      return scale_integers(how_.format, 7.5F, blocks, scales);
    case Format::int8:
      return scale_integers(how_.format, 127, blocks, scales);
    case Format::fp32:
    case Format::fp16:
    case Format::bf16:
    case Format::fp8:
      std::ranges::fill(blocks, encode_scale_);
  }
}

// s = b * (G * (1/6)); the multiplier is 1 / (s * (1/G)).
void ScaleRule::nvfp4_transformer_engine(std::span<float> blocks, std::uint8_t* scales) const {
  const float to_scale = encode_scale_ * (1 / kLargestE2m1);
  const float inverse = 1 / encode_scale_;
  encode(Element::e4m3, blocks, scales, {&to_scale});
  decode(Element::e4m3, scales, blocks, {&inverse});
  for (float& block : blocks) block = std::min(1 / block, kHuge);
}

// s = (b / 6) / g, at least E4M3's least normal number; the multiplier is (1/g) / s.
void ScaleRule::nvfp4_torchao(std::span<float> blocks, std::uint8_t* scales) const {
  for (float& block : blocks) block = std::max(block / kLargestE2m1 / tensor_scale_, 0x1p-6F);
  round_scales(Element::e4m3, blocks, scales);
  const float inverse = 1 / tensor_scale_;
  for (float& block : blocks) block = std::min(inverse / block, kHuge);
}

}  // namespace racktwin
