#include "racktwin/core/interrupt.hpp"

#include <utility>

namespace racktwin {
namespace {

thread_local const StopWanted* governing = nullptr;

}  // namespace

InterruptScope::InterruptScope(const StopWanted* wanted) : outer_(std::exchange(governing, wanted)) {}

InterruptScope::~InterruptScope() {
  governing = outer_;
}

const StopWanted* InterruptScope::current() {
  return governing;
}

void check_interrupt() {
  if (governing != nullptr && (*governing)()) throw Interrupted();
}

}  // namespace racktwin
