#pragma once

#include <string>
#include <string_view>

namespace racktwin::cli {

// To standard output, styled only on a terminal.
void print(const std::string& text);
// One line to standard error.
void warn(std::string_view line);

}  // namespace racktwin::cli
