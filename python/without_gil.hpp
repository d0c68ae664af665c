#pragma once

#include <functional>

#include "racktwin/racktwin.hpp"

namespace racktwin::python {

// Which of Python's signals can end a call. Handlers run only in its main thread.
enum class Signals {
  none,
  // Any whose handler raises.
  handled,
  // Those, and Ctrl-C is known to raise.
  ctrl_c_raises,
};

void without_gil(const std::function<void()>& work);

// Also without the GIL. Throws what a signal's handler raised.
Answer ask_until_signal(std::string_view command, const std::vector<Option>& options, Signals signals);

}  // namespace racktwin::python
