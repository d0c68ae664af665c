#include "racktwin/emulator/checkpoint_layout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

struct Dtype {
  std::string_view name;
  Element element;
  Format format;
};

constexpr std::array<Dtype, 5> kFloatDtypes = {{
    {"F32", Element::fp32, Format::fp32},
    {"F16", Element::fp16, Format::fp16},
    {"BF16", Element::bf16, Format::bf16},
    {"F8_E4M3", Element::e4m3, Format::fp8},
    {"F8_E5M2", Element::e5m2, Format::fp8},
}};

// compressed-tensors' and gpt-oss's endings for 4-bit elements.
constexpr std::string_view kPacked = "_packed";
constexpr std::string_view kBlocks = "_blocks";

const StoredTensor* find_any(const StoredTensors& stored, const std::string& stem,
                             std::initializer_list<std::string_view> endings) {
  for (const std::string_view ending : endings) {
    const auto found = stored.find(stem + std::string(ending));
    if (found != stored.end()) return &found->second;
  }
  return nullptr;
}

// With its final dot.
std::string layer_of(const std::string& name) {
  return name.substr(0, name.rfind('.') + 1);
}

const Dtype& float_dtype(const StoredTensor& tensor) {
  const auto* const found = std::ranges::find(kFloatDtypes, tensor.dtype, &Dtype::name);
  if (found == kFloatDtypes.end()) {
    throw InputError("{} has dtype {}; use a checkpoint in FP32, FP16, BF16, FP8, NVFP4 or MXFP4",
                     tensor.name, quote(tensor.dtype));
  }
  return *found;
}

float read_tensor_scale(const StoredTensor& tensor) {
  float value = 0;
  if (count_of(tensor.shape) == 1) decode(float_dtype(tensor).element, tensor.bytes.data(), {&value, 1});
  if (!std::isfinite(value) || value <= 0) throw InputError("{} must be one positive number", tensor.name);
  return value;
}

// Two 4-bit elements to a byte. gpt-oss gives each block of 16 bytes an axis of its own.
Shape unpacked_shape(const StoredTensor& packed) {
  Shape shape = packed.shape;
  const bool in_blocks = packed.name.ends_with(kBlocks);
  if (shape.size() < (in_blocks ? 3 : 2)) throw InputError("shape {} is no packed matrix", shape_text(shape));
  if (in_blocks) {
    shape[shape.size() - 2] *= shape.back();
    shape.pop_back();
  }
  shape.back() *= 2;
  return shape;
}

[[noreturn]] void refuse_scales(const TensorLayout& layout) {
  throw InputError("its shape {} does not fit the shape {} of {}", shape_text(layout.info.shape),
                   shape_text(layout.scales->shape), layout.scales->name);
}

// The power of two that cuts `extent` into `count` blocks. For two blocks or more there is at most one.
std::size_t block_size(const TensorLayout& layout, std::size_t extent, std::size_t count) {
  if (count == 1) return BlockFactors::kWhole;
  if (count == 0) refuse_scales(layout);
  const std::size_t block = std::bit_ceil(divide_up(extent, count));
  if (divide_up(extent, block) != count) refuse_scales(layout);
  return block;
}

void find_blocks(TensorLayout& layout) {
  const Shape& shape = layout.info.shape;
  Shape grid = layout.scales->shape;
  if (count_of(grid) == 1) {
    layout.matrix_rows = layout.info.rows;
    layout.block_rows = BlockFactors::kWhole;
    return;
  }
  // One scale a row may come as a vector, and Model-Optimizer's blocks as [n, 1, k, 1].
  if (grid.size() + 1 == shape.size()) grid.push_back(1);
  if (shape.size() == 2 && grid.size() == 4 && grid[1] == 1 && grid[3] == 1) grid = {grid[0], grid[2]};
  if (shape.size() < 2 || grid.size() != shape.size() ||
      !std::equal(shape.begin(), shape.end() - 2, grid.begin())) {
    refuse_scales(layout);
  }
  layout.matrix_rows = shape[shape.size() - 2];
  layout.block_rows = block_size(layout, layout.matrix_rows, grid[grid.size() - 2]);
  layout.block_columns = block_size(layout, shape.back(), grid.back());
  if (layout.block_columns % BlockFactors::kMultiple != 0) refuse_scales(layout);
}

bool has_blocks_of(const TensorLayout& layout, Format format) {
  const FormatTraits& row = traits(format);
  return layout.scale == row.scale && std::min(layout.block_rows, layout.matrix_rows) == 1 &&
         std::min(layout.block_columns, layout.info.columns) ==
             std::min<std::size_t>(row.block_columns, layout.info.columns);
}

Format scaled_format(const TensorLayout& layout) {
  if (layout.element == Element::e2m1) {
    if (has_blocks_of(layout, Format::nvfp4)) return Format::nvfp4;
    if (has_blocks_of(layout, Format::mxfp4)) return Format::mxfp4;
    refuse_scales(layout);
  }
  if (has_blocks_of(layout, Format::mxfp8)) return Format::mxfp8;
  const bool by_row = layout.block_columns == BlockFactors::kWhole && layout.block_rows == 1;
  const bool by_block =
      layout.scales->name.ends_with("_inv") || (count_of(layout.scales->shape) > 1 && !by_row);
  return by_block ? Format::fp8_block : Format::fp8;
}

void find_scales(const StoredTensors& stored, const std::string& name, TensorLayout& layout) {
  // Such weights are right only for inputs rescaled by channel, or in another order.
  if (const auto* extra = find_any(stored, layer_of(name), {"pre_quant_scale", "weight_g_idx"})) {
    throw InputError("{} is not supported; use a checkpoint quantised without AWQ or reordering",
                     extra->name);
  }
  layout.scales = find_any(stored, name, {"_scale_inv", "_scale", "_scales"});
  if (layout.scales == nullptr) throw InputError("it is quantised, but {}_scale is missing", name);
  const bool exponents = layout.scales->dtype == "U8" || layout.scales->dtype == "F8_E8M0";
  layout.scale = exponents ? Element::e8m0 : float_dtype(*layout.scales).element;
  find_blocks(layout);
  layout.info.format = scaled_format(layout);
  if (layout.info.format != Format::nvfp4) return;
  if (const StoredTensor* multiplier = find_any(stored, name, {"_scale_2"})) {
    layout.multiplier = read_tensor_scale(*multiplier);
  } else if (const StoredTensor* divisor = find_any(stored, name, {"_global_scale"})) {
    layout.divisor = read_tensor_scale(*divisor);
  } else {
    throw InputError("it is NVFP4, but has neither {0}_scale_2 nor {0}_global_scale", name);
  }
}

std::optional<float> find_input_amax(const StoredTensors& stored, const std::string& name,
                                     const TensorLayout& layout) {
  const FormatTraits& format = traits(layout.info.format);
  if (!format.has_tensor_scale) return std::nullopt;
  const float range = traits(layout.element).largest * (format.scale ? traits(*format.scale).largest : 1);
  const std::string layer = layer_of(name);
  if (const auto* scale = find_any(stored, layer, {"input_scale"})) return range * read_tensor_scale(*scale);
  if (const auto* scale = find_any(stored, layer, {"input_global_scale"}))
    return range / read_tensor_scale(*scale);
  return std::nullopt;
}

}  // namespace

void TensorLayout::decode_rows(std::size_t first_row, Matrix values) const {
  std::vector<float> factors(divide_up(info.columns, block_columns), 1);
  for (std::size_t index = 0; index < values.rows; ++index) {
    const std::size_t row = first_row + index;
    if (scales != nullptr) {
      const std::size_t strip =
          row / matrix_rows * divide_up(matrix_rows, block_rows) + row % matrix_rows / block_rows;
      decode(scale, &scales->bytes[strip * packed_bytes(scale, factors.size())], factors, {&multiplier});
      if (divisor != 1) std::ranges::for_each(factors, [&](float& factor) { factor /= divisor; });
    }
    decode(element, &elements->bytes[row * packed_bytes(element, info.columns)], values.row(index),
           {factors.data(), block_columns});
  }
}

const StoredTensor* find_elements(const StoredTensors& stored, const std::string& name) {
  return find_any(stored, name, {"", kPacked, kBlocks});
}

std::optional<std::string> model_name(const std::string& stored_name) {
  for (const std::string_view ending : {"_scale", "_scale_inv", "_scale_2", "_scales"}) {
    if (stored_name.ends_with(ending)) return std::nullopt;
  }
  for (const std::string_view ending : {kPacked, kBlocks}) {
    if (stored_name.ends_with(ending)) return stored_name.substr(0, stored_name.size() - ending.size());
  }
  return stored_name;
}

TensorLayout find_layout(const StoredTensors& stored, const std::string& name) {
  TensorLayout layout;
  layout.elements = find_elements(stored, name);
  if (layout.elements == nullptr) throw InputError("it is missing; check that the weights match config.json");
  TensorInfo& info = layout.info;
  if (layout.elements->dtype == "U8") {
    layout.element = Element::e2m1;
    info.shape = unpacked_shape(*layout.elements);
  } else {
    const Dtype& dtype = float_dtype(*layout.elements);
    layout.element = dtype.element;
    info.format = dtype.format;
    info.shape = layout.elements->shape;
  }
  if (layout.elements->bytes.empty()) throw InputError("its shape {} is empty", shape_text(info.shape));
  info.columns = info.shape.empty() ? 1 : info.shape.back();
  info.rows = count_of(info.shape) / info.columns;
  if (traits(layout.element).bits <= 8) {
    find_scales(stored, name, layout);
    info.input_amax = find_input_amax(stored, name, layout);
  }
  return layout;
}

}  // namespace racktwin
