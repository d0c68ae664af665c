#pragma once

#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "racktwin/core/error.hpp"

namespace racktwin {

inline void require_arguments(const std::vector<std::string>& arguments, std::size_t least, std::size_t most,
                              std::string_view usage) {
  if (arguments.size() < least || arguments.size() > most || arguments[0].starts_with('-'))
    throw InputError("give {}", usage);
}

// Gives a fitter its arguments, and turns what it throws into one line and exit status 2.
template <typename Run>
int fitter_main(int argc, char** argv, Run run) {
  try {
    return run(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 2;
  }
}

}  // namespace racktwin
