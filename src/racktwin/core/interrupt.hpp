#pragma once

#include <functional>
#include <stdexcept>

// Lets a caller give up long work: a notebook on Ctrl-C, a server at its time limit.
namespace racktwin {

class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};

// Asked often, and from any thread that shares the work.
using StopWanted = std::function<bool()>;

// While it lives, `wanted` governs this thread's work and what that hands to parallel_for. Null for nothing.
class InterruptScope {
 public:
  explicit InterruptScope(const StopWanted* wanted);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  static const StopWanted* current();

 private:
  const StopWanted* outer_;
};

// Throws Interrupted if a stop is wanted. Long loops call it every few milliseconds.
void check_interrupt();

}  // namespace racktwin
