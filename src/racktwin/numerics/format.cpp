#include "racktwin/numerics/format.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// In the order of Format.
constexpr std::array<FormatTraits, 10> kFormats = {{
    {"fp32", 32, 1, 1, 0, Arithmetic::fp32, Element::fp32, std::nullopt, false},
    {"fp16", 16, 1, 1, 0, Arithmetic::bf16, Element::fp16, std::nullopt, false},
    {"bf16", 16, 1, 1, 0, Arithmetic::bf16, Element::bf16, std::nullopt, false},
    {"fp8", 8, 1, 1, 0, Arithmetic::fp8, Element::e4m3, std::nullopt, true},
    {"fp8_block", 8, 128, 128, 32, Arithmetic::fp8, Element::e4m3, Element::fp32, false},
    {"mxfp8", 8, 1, 32, 8, Arithmetic::fp8, Element::e4m3, Element::e8m0, false},
    {"nvfp4", 4, 1, 16, 8, Arithmetic::fp4, Element::e2m1, Element::e4m3, true},
    // Engines multiply MXFP4 weights by MXFP8 activations.
    {"mxfp4", 4, 1, 32, 8, Arithmetic::fp8, Element::e2m1, Element::e8m0, false},
    {"int4", 4, 1, 32, 16, Arithmetic::bf16, Element::int4, Element::bf16, false},
    // Its products run at the share of FP8's rate that the GPU's file in data/kernels gives.
    {"int8", 8, 1, 1, 0, Arithmetic::fp8, Element::int8, Element::fp32, false},
}};

// Worked out ahead, because pricing a step asks for dozens.
constexpr auto kElementBytes = [] {
  std::array<Bytes, kFormats.size()> sizes;
  std::ranges::transform(kFormats, sizes.begin(), [](const FormatTraits& row) {
    return Bytes(
        (row.element_bits + static_cast<double>(row.scale_bits) / (row.block_rows * row.block_columns)) / 8);
  });
  return sizes;
}();

constexpr std::array<std::pair<std::string_view, Format>, 9> kOtherSpellings = {{
    {"float32", Format::fp32},
    {"float16", Format::fp16},
    {"half", Format::fp16},
    {"bfloat16", Format::bf16},
    {"fp8_e4m3", Format::fp8},
    {"e4m3", Format::fp8},
    {"fp4", Format::nvfp4},
    {"w8a8_int8", Format::int8},
    {"int8_sq", Format::int8},
}};

}  // namespace

const FormatTraits& traits(Format format) {
  return kFormats[static_cast<std::size_t>(format)];
}

std::string_view name_of(Format format) {
  return traits(format).name;
}

Format parse_format(std::string_view name) {
  for (const auto& [spelling, format] : kOtherSpellings) {
    if (same_name(name, spelling)) return format;
  }
  std::vector<std::string> names;
  names.reserve(kFormats.size());
  for (const FormatTraits& row : kFormats) names.emplace_back(row.name);
  return static_cast<Format>(find_name("number format", name, names));
}

Bytes bytes_per_element(Format format) {
  return kElementBytes[static_cast<std::size_t>(format)];
}

Bytes bytes_per_element(WeightFormat weights) {
  if (weights.group == 0) return bytes_per_element(weights.format);
  const FormatTraits& row = traits(weights.format);
  const double group_bits = row.scale_bits + (weights.has_zero_points ? row.element_bits : 0);
  return Bytes((row.element_bits + group_bits / weights.group) / 8);
}

}  // namespace racktwin
