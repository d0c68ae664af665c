// racktwin._native: the public C++ library, as plainly as it can be bound. racktwin/_native.pyi has its
// types.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "library/command_line.hpp"
#include "racktwin/quantize.hpp"
#include "racktwin/racktwin.hpp"
#include "without_gil.hpp"

namespace nb = nanobind;

namespace {

using racktwin::python::Signals;
using racktwin::python::without_gil;
using Floats = nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using ConstFloats = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Codes = nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>;

// Text crosses as bytes, since a path need not be UTF-8.
std::string text_of(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

template <typename Container>
nb::bytes bytes_of(const Container& all) {
  return nb::bytes(all.data(), all.size());
}

nb::tuple ask(std::string_view command, const std::vector<std::string>& names,
              const std::vector<nb::bytes>& values, Signals signals) {
  std::vector<racktwin::Option> options;
  options.reserve(names.size());
  for (std::size_t at = 0; at < names.size(); ++at) options.push_back({names[at], text_of(values.at(at))});
  const racktwin::Answer answer = racktwin::python::ask_until_signal(command, options, signals);
  nb::list warnings;
  for (const std::string& warning : answer.warnings) warnings.append(bytes_of(warning));
  return nb::make_tuple(static_cast<int>(answer.status), bytes_of(answer.json), bytes_of(answer.text),
                        warnings, bytes_of(answer.error));
}

int run_command_line(const std::vector<nb::bytes>& arguments) {
  std::vector<char*> argv;
  argv.reserve(arguments.size());
  for (const nb::bytes& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  return racktwin_main(static_cast<int>(argv.size()), argv.data());
}

nb::tuple quantize(const ConstFloats& values, const racktwin::Quantization& how) {
  racktwin::Quantized packed;
  without_gil([&] { packed = racktwin::quantize({values.data(), values.size()}, values.shape(1), how); });
  return nb::make_tuple(bytes_of(packed.elements), bytes_of(packed.scales), packed.tensor_scale);
}

void dequantize(const Codes& elements, const Codes& scales, float tensor_scale,
                const racktwin::Quantization& how, const Floats& values) {
  without_gil([&] {
    racktwin::dequantize({how,
                          values.shape(0),
                          values.shape(1),
                          {elements.data(), elements.data() + elements.size()},
                          {scales.data(), scales.data() + scales.size()},
                          tensor_scale},
                         {values.data(), values.size()});
  });
}

void round_trip(const Floats& values, const racktwin::Quantization& how) {
  without_gil([&] { racktwin::round_trip({values.data(), values.size()}, values.shape(1), how); });
}

}  // namespace

NB_MODULE(_native, module) {
  nb::class_<racktwin::Quantization>(module, "Quantization")
      .def(nb::init<std::string, bool, std::optional<float>>());
  nb::enum_<Signals>(module, "Signals")
      .value("none", Signals::none)
      .value("handled", Signals::handled)
      .value("ctrl_c_raises", Signals::ctrl_c_raises);
  module.def("version", racktwin::version);
  module.def("ask", ask);
  module.def("run_command_line", run_command_line);
  module.def("quantize", quantize);
  module.def("dequantize", dequantize);
  module.def("round_trip", round_trip);
}
