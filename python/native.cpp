// racktwin._native: the public C++ library, as plainly as it can be bound. racktwin/_native.pyi has its
// types.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>
#include <future>

#include "library/command_line.hpp"
#include "racktwin/quantize.hpp"
#include "racktwin/racktwin.hpp"

namespace nb = nanobind;

namespace {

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

// Only the calling thread can run Python's signal handlers, so the work gets a thread of its own.
racktwin::Answer ask_until_signal(std::string_view command, const std::vector<racktwin::Option>& options) {
  std::atomic<bool> is_stopped = false;
  std::future<racktwin::Answer> answer = std::async(std::launch::async, [&] {
    return racktwin::ask(command, options, [&] { return is_stopped.load(std::memory_order_relaxed); });
  });
  while (true) {
    PyThreadState* const state = PyEval_SaveThread();
    const bool is_done = answer.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready;
    // Not in a destructor: at exit, this ends a daemon thread by unwinding it.
    PyEval_RestoreThread(state);
    if (is_done) break;
    if (!is_stopped && PyErr_CheckSignals() != 0) is_stopped = true;
  }
  if (is_stopped) throw nb::python_error();
  return answer.get();
}

nb::tuple ask(std::string_view command, const std::vector<std::string>& names,
              const std::vector<nb::bytes>& values) {
  std::vector<racktwin::Option> options;
  options.reserve(names.size());
  for (std::size_t at = 0; at < names.size(); ++at) options.push_back({names[at], text_of(values.at(at))});
  const racktwin::Answer answer = ask_until_signal(command, options);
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
  const racktwin::Quantized packed = [&] {
    const nb::gil_scoped_release released;
    return racktwin::quantize({values.data(), values.size()}, values.shape(1), how);
  }();
  return nb::make_tuple(bytes_of(packed.elements), bytes_of(packed.scales), packed.tensor_scale);
}

void dequantize(const Codes& elements, const Codes& scales, float tensor_scale,
                const racktwin::Quantization& how, const Floats& values) {
  const nb::gil_scoped_release released;
  racktwin::dequantize({how,
                        values.shape(0),
                        values.shape(1),
                        {elements.data(), elements.data() + elements.size()},
                        {scales.data(), scales.data() + scales.size()},
                        tensor_scale},
                       {values.data(), values.size()});
}

void round_trip(const Floats& values, const racktwin::Quantization& how) {
  const nb::gil_scoped_release released;
  racktwin::round_trip({values.data(), values.size()}, values.shape(1), how);
}

}  // namespace

NB_MODULE(_native, module) {
  nb::class_<racktwin::Quantization>(module, "Quantization")
      .def(nb::init<std::string, bool, std::optional<float>>());
  module.def("version", racktwin::version);
  module.def("ask", ask);
  module.def("run_command_line", run_command_line);
  module.def("quantize", quantize);
  module.def("dequantize", dequantize);
  module.def("round_trip", round_trip);
}
