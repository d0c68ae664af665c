#include "cli/terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "racktwin/core/error.hpp"

namespace racktwin::cli {
namespace {

using Clock = std::chrono::steady_clock;
const Clock::time_point kStart = Clock::now();

thread_local const Capture* capture = nullptr;
// Progress comes from any thread, so one capture anywhere hides every bar.
std::atomic<int> captures = 0;

std::string styled(std::string_view code, std::string_view text) {
  static const bool colour = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  return colour && capture == nullptr ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

// In characters: UTF-8 continuation bytes take no room.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Capture::Capture(std::string& into_text, std::vector<std::string>& into_warnings)
    : text(into_text), warnings(into_warnings), outer_(std::exchange(capture, this)) {
  ++captures;
}

Capture::~Capture() {
  --captures;
  capture = outer_;
}

void print(std::string_view text) {
  if (capture != nullptr) {
    capture->text += text;
    return;
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw InputError("cannot write to standard output: {}", std::strerror(errno));
  }
}

void warn(std::string_view line) {
  if (capture != nullptr) {
    capture->warnings.emplace_back(line);
    return;
  }
  const bool may_show_bar = isatty(STDERR_FILENO) != 0;
  std::fputs(fmt::format("{}racktwin: {}\n", may_show_bar ? "\r\x1b[K" : "", line).c_str(), stderr);
}

std::string bold(std::string_view text) {
  return styled("1", text);
}

std::string dim(std::string_view text) {
  return styled("2", text);
}

void print_heading(std::string_view title) {
  print(fmt::format("\n{}\n", bold(title)));
}

void print_list(std::string_view title, const std::vector<std::string>& items) {
  if (items.empty()) return;
  print_heading(title);
  for (const std::string& item : items) print(fmt::format("  - {}\n", item));
}

void show_progress(std::string_view label, double done) {
  constexpr auto kPatience = std::chrono::milliseconds(700);
  constexpr int kWidth = 30;
  static std::mutex mutex;
  static int drawn = -1;
  if (captures > 0 || Clock::now() - kStart < kPatience || isatty(STDERR_FILENO) == 0) return;
  const std::scoped_lock lock(mutex);
  const int percent = static_cast<int>(100 * std::clamp(done, 0.0, 1.0));
  if (std::exchange(drawn, percent) == percent) return;
  const std::string bar =
      fmt::format("{} [{:<{}}] {}%", label, std::string(percent * kWidth / 100, '#'), kWidth, percent);
  std::fputs(fmt::format("\r\x1b[K{}", percent == 100 ? "" : bar).c_str(), stderr);
}

void TextTable::header(std::vector<std::string> cells) {
  row(std::move(cells));
  header_rows_ = rows_.size();
}

void TextTable::row(std::vector<std::string> cells) {
  cells.resize(alignment_.size());
  rows_.push_back(std::move(cells));
}

std::string TextTable::text() const {
  std::vector<std::size_t> widths(alignment_.size());
  for (const auto& cells : rows_) {
    for (std::size_t at = 0; at < cells.size(); ++at) widths[at] = std::max(widths[at], width_of(cells[at]));
  }
  std::string text;
  for (std::size_t index = 0; index < rows_.size(); ++index) {
    std::string line;
    for (std::size_t at = 0; at < widths.size(); ++at) {
      if (widths[at] == 0) continue;
      const std::string& cell = rows_[index][at];
      const std::string padding(widths[at] - width_of(cell), ' ');
      line += "  ";
      line += alignment_[at] == 'r' ? padding + cell : cell + padding;
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += (index < header_rows_ ? dim(line) : line) + '\n';
  }
  return text;
}

}  // namespace racktwin::cli
