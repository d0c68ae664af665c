#include "without_gil.hpp"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <optional>
#include <thread>

namespace racktwin::python {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kBetweenPolls = std::chrono::milliseconds(50);

std::atomic<bool> saw_ctrl_c = false;

// Lets every thread see Ctrl-C at once, where Python's own may be waiting for another to finish a long task.
// Python gets the signal afterwards.
class CtrlCWatch {
 public:
  CtrlCWatch() {
    struct sigaction ours{};
    ours.sa_handler = [](int) { saw_ctrl_c = true; };
    sigaction(SIGINT, &ours, &pythons_);
  }
  CtrlCWatch(const CtrlCWatch&) = delete;
  CtrlCWatch& operator=(const CtrlCWatch&) = delete;
  ~CtrlCWatch() {
    sigaction(SIGINT, &pythons_, nullptr);
    if (saw_ctrl_c.exchange(false)) std::raise(SIGINT);
  }

 private:
  struct sigaction pythons_{};
};

}  // namespace

void without_gil(const std::function<void()>& work) {
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Before 3.14, an exiting Python ends a daemon thread here by unwinding it, which would abort the
    // process.
    while (true) pause();
  }
  if (thrown) std::rethrow_exception(thrown);
}

Answer ask_until_signal(std::string_view command, const std::vector<Option>& options, Signals signals) {
  const std::thread::id caller = std::this_thread::get_id();
  Clock::time_point polled = Clock::now();
  std::atomic<bool> has_raised = false;
  const std::function<bool()> stop_wanted = [&] {
    if (!has_raised && std::this_thread::get_id() == caller && Clock::now() - polled > kBetweenPolls) {
      const nanobind::gil_scoped_acquire held;
      has_raised = PyErr_CheckSignals() != 0;
      polled = Clock::now();
    }
    return has_raised || saw_ctrl_c;
  };

  Answer answer;
  without_gil([&] {
    std::optional<CtrlCWatch> watch;
    if (signals == Signals::ctrl_c_raises) watch.emplace();
    answer = ask(command, options, signals == Signals::none ? nullptr : stop_wanted);
  });
  if (has_raised || PyErr_CheckSignals() != 0) throw nanobind::python_error();
  if (answer.status == Status::interrupted) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw nanobind::python_error();
  }
  return answer;
}

}  // namespace racktwin::python
