#pragma once

#include <string>
#include <string_view>

namespace racktwin::cli {

// To standard output, styled only on a terminal.
void print(const std::string& text);
// One line to standard error.
void warn(std::string_view line);
// A bar on standard error, drawn only on a terminal and only once the work has proved slow.
void show_progress(std::string_view label, double done);

}  // namespace racktwin::cli
