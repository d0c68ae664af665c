#include "cli/progress_line.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>

#include "racktwin/core/held_signals.hpp"
#include "racktwin/core/progress.hpp"

namespace racktwin::cli {
namespace {

using namespace std::chrono_literals;
constexpr std::string_view kWipe = "\r\x1b[K";

std::atomic<bool> is_drawn = false;

// The mutex guards the three after it, and standard error.
struct {
  std::mutex mutex;
  std::string label = "Working";
  double done = 1;
  bool has_ended = false;
  std::condition_variable woken;
  std::thread ticker;
} line;

// Safe in a signal's handler.
void wipe() {
  if (is_drawn.exchange(false)) std::ignore = write(STDERR_FILENO, kWipe.data(), kWipe.size());
}

// The process still dies of the signal, as a shell expects.
void wipe_on(int signal) {
  struct sigaction action{};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  action.sa_handler = [](int caught) {
    wipe();
    std::raise(caught);
  };
  sigaction(signal, &action, nullptr);
}

void hear(std::string_view label, double done) {
  const std::scoped_lock lock(line.mutex);
  line.label = done < 1 ? label : "Working";
  line.done = std::clamp(done, 0.0, 1.0);
  if (line.label.empty()) wipe();
}

void draw(std::chrono::duration<double> taken) {
  constexpr std::size_t kBarWidth = 30;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (line.label.empty() || (foreground > 0 && foreground != getpgrp())) return;
  std::string text = fmt::format("{:.1f} s  {}", taken.count(), line.label);
  if (line.done < 1) {
    text += fmt::format(" [{:<{}}] {}%", std::string(static_cast<std::size_t>(line.done * kBarWidth), '#'),
                        kBarWidth, static_cast<int>(100 * line.done));
  }
  // A line that wraps cannot be wiped. The terminal's own ^C takes two columns.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 3)
    text.resize(std::min<std::size_t>(text.size(), size.ws_col - 3));
  is_drawn = true;
  std::fputs(fmt::format("{}{}", kWipe, text).c_str(), stderr);
}

void tick() {
  constexpr auto kPatience = 700ms, kTick = 100ms;
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(line.mutex);
  for (auto pause = kPatience; !line.woken.wait_for(lock, pause, [] { return line.has_ended; });
       pause = kTick)
    draw(std::chrono::steady_clock::now() - start);
  wipe();
}

}  // namespace

ProgressLine::ProgressLine() {
  const char* kind = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return;
  set_progress_sink(hear);
  wipe_on(SIGINT);
  wipe_on(SIGTERM);
  // The thread inherits this, and so takes no signal that another has put off.
  const HeldSignals held;
  line.has_ended = false;
  line.ticker = std::thread(tick);
}

void ProgressLine::end() {
  if (!line.ticker.joinable()) return;
  {
    const std::scoped_lock lock(line.mutex);
    line.has_ended = true;
  }
  line.woken.notify_one();
  line.ticker.join();
}

void ProgressLine::write_over(std::string_view text) {
  const std::scoped_lock lock(line.mutex);
  wipe();
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace racktwin::cli
