#include "racktwin/numerics/quantize.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "racktwin/core/error.hpp"
#include "racktwin/numerics/bands.hpp"
#include "racktwin/numerics/scale_rules.hpp"

namespace racktwin {
namespace {

// Where a format's blocks lie in a matrix. A strip is one row of blocks.
struct Grid {
  Grid(const Quantization& how, std::size_t matrix_rows, std::size_t matrix_columns)
      : format(traits(how.format)),
        element(element_of(how)),
        rows(matrix_rows),
        columns(matrix_columns),
        block_rows(how.operand == Operand::weights ? format.block_rows : 1),
        block_columns(format.scale && !format.scales_whole_rows() ? format.block_columns
                                                                  : BlockFactors::kWhole),
        strips(divide_up(rows, block_rows)),
        blocks_in_strip(divide_up(columns, block_columns)),
        row_bytes(packed_bytes(element, columns)),
        strip_scale_bytes(format.scale ? packed_bytes(*format.scale, blocks_in_strip) : 0) {}

  std::size_t first_row(std::size_t strip) const { return std::min(rows, strip * block_rows); }
  template <typename Task>
  void in_parallel(const Task& task) const {
    for_each_band(strips, block_rows * columns, task);
  }

  const FormatTraits& format;
  Element element;
  std::size_t rows, columns, block_rows, block_columns, strips, blocks_in_strip, row_bytes, strip_scale_bytes;
};

void require_finite(float magnitude, const FormatTraits& format) {
  if (!std::isfinite(magnitude)) {
    throw InputError("a matrix with NaN or infinite values has no {} scale", format.name);
  }
}

ScaleRule rule_for(ConstMatrix values, const Quantization& how) {
  const FormatTraits& format = traits(how.format);
  if (!format.has_tensor_scale) return {how, 0};
  const float amax = how.tensor_amax ? std::abs(*how.tensor_amax) : largest_magnitude(values);
  require_finite(amax, format);
  return {how, amax};
}

// Writes one strip's scales, and leaves its multipliers in `blocks`.
void scale_strip(const Grid& grid, const ScaleRule& rule, ConstMatrix values, std::size_t strip,
                 std::span<float> blocks, std::uint8_t* scales) {
  if (grid.format.scale || grid.format.has_tensor_scale) {
    const std::size_t first = grid.first_row(strip);
    block_maxima(values.row(first), grid.block_columns, blocks.data());
    require_finite(largest_magnitude(blocks), grid.format);
    std::vector<float> next(grid.block_rows > 1 ? blocks.size() : 0);
    for (std::size_t row = first + 1; row < grid.first_row(strip + 1); ++row) {
      block_maxima(values.row(row), grid.block_columns, next.data());
      require_finite(largest_magnitude(next), grid.format);
      std::ranges::transform(blocks, next, blocks.begin(), std::ranges::max);
    }
  }
  rule.apply(blocks, scales);
}

void decode_scales(const Grid& grid, const std::uint8_t* scales, float tensor_scale,
                   std::span<float> factors) {
  if (grid.format.scale) {
    decode(*grid.format.scale, scales, factors, {&tensor_scale});
  } else {
    factors[0] = tensor_scale;
  }
}

}  // namespace

float largest_magnitude(ConstMatrix values) {
  std::vector<float> of_rows(values.rows);
  for_each_band(values.rows, values.columns, [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end; ++row) of_rows[row] = largest_magnitude(values.row(row));
  });
  return largest_magnitude(of_rows);
}

Quantized quantize(ConstMatrix values, const Quantization& how) {
  const Grid grid(how, values.rows, values.columns);
  const ScaleRule rule = rule_for(values, how);
  Quantized packed{how, values.rows, values.columns};
  packed.elements.resize(grid.rows * grid.row_bytes);
  packed.scales.resize(grid.strips * grid.strip_scale_bytes);
  packed.tensor_scale = rule.tensor_scale();
  grid.in_parallel([&](std::size_t first, std::size_t end) {
    std::vector<float> multipliers(grid.blocks_in_strip);
    for (std::size_t strip = first; strip < end; ++strip) {
      scale_strip(grid, rule, values, strip, multipliers,
                  packed.scales.data() + strip * grid.strip_scale_bytes);
      for (std::size_t row = grid.first_row(strip); row < grid.first_row(strip + 1); ++row) {
        encode(grid.element, values.row(row), &packed.elements[row * grid.row_bytes],
               {multipliers.data(), grid.block_columns});
      }
    }
  });
  return packed;
}

void dequantize(const Quantized& packed, Matrix values) {
  const Grid grid(packed.how, values.rows, values.columns);
  if (packed.rows != grid.rows || packed.columns != grid.columns ||
      packed.elements.size() != grid.rows * grid.row_bytes ||
      packed.scales.size() != grid.strips * grid.strip_scale_bytes) {
    throw std::invalid_argument("dequantize: the shapes differ");
  }
  grid.in_parallel([&](std::size_t first, std::size_t end) {
    std::vector<float> factors(grid.blocks_in_strip);
    for (std::size_t strip = first; strip < end; ++strip) {
      decode_scales(grid, packed.scales.data() + strip * grid.strip_scale_bytes, packed.tensor_scale,
                    factors);
      for (std::size_t row = grid.first_row(strip); row < grid.first_row(strip + 1); ++row) {
        decode(grid.element, &packed.elements[row * grid.row_bytes], values.row(row),
               {factors.data(), grid.block_columns});
      }
    }
  });
}

void round_trip(Matrix values, const Quantization& how) {
  if (how.format == Format::fp32) return;
  const Grid grid(how, values.rows, values.columns);
  const ScaleRule rule = rule_for(values, how);
  grid.in_parallel([&](std::size_t first, std::size_t end) {
    std::vector<float> multipliers(grid.blocks_in_strip);
    std::vector<float> factors(grid.blocks_in_strip);
    std::vector<std::uint8_t> scales(grid.strip_scale_bytes);
    std::vector<std::uint8_t> codes(grid.row_bytes);
    for (std::size_t strip = first; strip < end; ++strip) {
      scale_strip(grid, rule, values, strip, multipliers, scales.data());
      decode_scales(grid, scales.data(), rule.tensor_scale(), factors);
      for (std::size_t row = grid.first_row(strip); row < grid.first_row(strip + 1); ++row) {
        encode(grid.element, values.row(row), codes.data(), {multipliers.data(), grid.block_columns});
        decode(grid.element, codes.data(), values.row(row), {factors.data(), grid.block_columns});
      }
    }
  });
}

}  // namespace racktwin
