#include <stdexcept>

#include "racktwin/core/error.hpp"
#include "racktwin/numerics/quantize.hpp"

// Last, since it brings names into racktwin that the headers above use for their own types.
#include "racktwin/quantize.hpp"

namespace racktwin::v1 {
namespace {

template <typename Work>
auto refusing_bad_input(Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw std::invalid_argument(error.what());
  }
}

racktwin::Quantization inner(const Quantization& how) {
  return {.format = parse_format(how.format),
          .operand = how.activations ? Operand::activations : Operand::weights,
          .tensor_amax = how.tensor_amax};
}

template <typename Value>
MatrixView<Value> matrix_of(std::span<Value> values, std::size_t columns) {
  if (values.empty()) throw InputError("the matrix is empty; give at least one value");
  if (columns == 0 || values.size() % columns != 0)
    throw InputError("{} values do not make whole rows of {}", values.size(), columns);
  return {values.data(), values.size() / columns, columns};
}

}  // namespace

Quantized quantize(std::span<const float> values, std::size_t columns, const Quantization& how) {
  racktwin::Quantized packed =
      refusing_bad_input([&] { return racktwin::quantize(matrix_of(values, columns), inner(how)); });
  return {
      how, packed.rows, columns, std::move(packed.elements), std::move(packed.scales), packed.tensor_scale};
}

void dequantize(const Quantized& packed, std::span<float> values) {
  refusing_bad_input([&] {
    racktwin::dequantize(
        {inner(packed.how), packed.rows, packed.columns, packed.elements, packed.scales, packed.tensor_scale},
        matrix_of(values, packed.columns));
  });
}

void round_trip(std::span<float> values, std::size_t columns, const Quantization& how) {
  refusing_bad_input([&] { racktwin::round_trip(matrix_of(values, columns), inner(how)); });
}

}  // namespace racktwin::v1
