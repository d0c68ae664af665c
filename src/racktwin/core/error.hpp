#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace racktwin {

// Bad input (exit status 2). One line that names the cause and the mend.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A fair question whose answer is no (exit status 3). The message gives the shortfall.
class Infeasible : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Infeasible(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Runs `action`, and opens any InputError with where the input came from: a flag, or a file and line.
template <typename Action>
decltype(auto) with_origin(std::string_view origin, Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const InputError& error) {
    throw InputError("{}: {}", origin, error.what());
  }
}

}  // namespace racktwin
