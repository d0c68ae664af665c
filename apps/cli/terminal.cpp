#include "cli/terminal.hpp"

#include <unistd.h>
#include <cstdio>
#include <cstring>

#include "cli/progress_line.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/views/report.hpp"

namespace racktwin::cli {

void print(const std::string& text) {
  ProgressLine::end();
  const bool has_colour = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  const std::string shown = has_colour ? text : unstyled(text);
  if (std::fwrite(shown.data(), 1, shown.size(), stdout) != shown.size() || std::fflush(stdout) != 0)
    throw InputError("cannot write to standard output: {}", std::strerror(errno));
}

void warn(std::string_view line) {
  ProgressLine::write_over(fmt::format("racktwin: {}\n", line));
}

}  // namespace racktwin::cli
