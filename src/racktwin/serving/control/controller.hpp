#pragma once

#include <optional>
#include <span>

#include "racktwin/serving/observer.hpp"

// The one way to act on a running simulation from outside: failures and the live rack both use it. The
// simulator does not learn why.
namespace racktwin {

// Prices a worker's steps in place of its pool's model.
class StepPricer {
 public:
  virtual Round price(const Batch& batch) = 0;

 protected:
  ~StepPricer() = default;
};

// Workers are numbered as in StepRecord: those that prefill, then those that decode.
class Controls {
 public:
  // They lose their caches and their requests, whose number is returned. Routers pass them by.
  virtual int stop(std::span<const int> workers) = 0;
  virtual void resume(int worker) = 0;
  // From its next step on, through any stop. Null restores the pool's own prices.
  virtual void set_pricer(int worker, StepPricer* pricing) = 0;

 protected:
  ~Controls() = default;
};

// A request that loses its worker starts again from its prompt, on its client's first clock.
struct RetryRule {
  Seconds delay;
  int most_retries = 0;
  Seconds patience;  // how long it waits while a whole pool is stopped
};

// An observer that also acts. It gets its turns for as long as any request is under way or yet to come.
class Controller : public Observer {
 public:
  // Of one that stops workers. The last that is given holds.
  virtual std::optional<RetryRule> retry_rule() const { return std::nullopt; }
  // Asked at the start and after each turn. Empty for no more turns.
  virtual std::optional<Instant> next_turn() const = 0;
  virtual void take_turn(Controls& controls, Instant now) = 0;
};

}  // namespace racktwin
