#pragma once

#include <fmt/core.h>
#include <concepts>
#include <string>
#include <vector>

#include "racktwin/core/units.hpp"

namespace racktwin {

// A value as its option would take it. Numbers read back to the same bits.
inline std::string written(const std::string& text) {
  return text;
}
template <typename Value>
  requires std::is_arithmetic_v<Value>
std::string written(Value number) {
  return fmt::format("{}", number);
}
std::string written(Seconds time);
std::string written(Bytes size);
std::string written(Watts power);
std::string written(PerSecond rate);
template <typename Value>
auto written(const Value& value) -> decltype(to_string(value)) {
  return to_string(value);
}
template <typename Value>
auto written(const Value& value) -> decltype(std::string(name_of(value))) {
  return std::string(name_of(value));
}

// The words of a command line after the program's name.
using Arguments = std::vector<std::string>;
// For a POSIX shell.
std::string shell_command(const Arguments& arguments);

}  // namespace racktwin
