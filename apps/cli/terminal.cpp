#include "cli/terminal.hpp"

#include <unistd.h>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/views/report.hpp"

namespace racktwin::cli {
namespace {

using Clock = std::chrono::steady_clock;
const Clock::time_point kStart = Clock::now();

}  // namespace

void print(const std::string& text) {
  const bool has_colour = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  const std::string shown = has_colour ? text : unstyled(text);
  if (std::fwrite(shown.data(), 1, shown.size(), stdout) != shown.size() || std::fflush(stdout) != 0)
    throw InputError("cannot write to standard output: {}", std::strerror(errno));
}

void warn(std::string_view line) {
  const bool may_show_bar = isatty(STDERR_FILENO) != 0;
  std::fputs(fmt::format("{}racktwin: {}\n", may_show_bar ? "\r\x1b[K" : "", line).c_str(), stderr);
}

void show_progress(std::string_view label, double done) {
  constexpr auto kPatience = std::chrono::milliseconds(700);
  constexpr int kWidth = 30;
  static std::mutex mutex;
  static int drawn = -1;
  if (Clock::now() - kStart < kPatience || isatty(STDERR_FILENO) == 0) return;
  const std::scoped_lock lock(mutex);
  const int percent = static_cast<int>(100 * std::clamp(done, 0.0, 1.0));
  if (std::exchange(drawn, percent) == percent) return;
  const std::string bar =
      fmt::format("{} [{:<{}}] {}%", label, std::string(percent * kWidth / 100, '#'), kWidth, percent);
  std::fputs(fmt::format("\r\x1b[K{}", percent == 100 ? "" : bar).c_str(), stderr);
}

}  // namespace racktwin::cli
