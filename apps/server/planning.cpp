#include "server/planning.hpp"

#include <fmt/core.h>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/quantity_text.hpp"

namespace racktwin::server {

class Planning::Wait final : public Pending {
 public:
  Wait(Planning& planning, Exchange& exchange) : planning_(planning), exchange_(exchange) {
    planning.waiting_ = this;
  }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() override {
    if (planning_.waiting_ != this) return;
    planning_.waiting_ = nullptr;
    planning_.is_unwanted_ = true;
  }

  void take(HttpResponse answer) {
    answer_ = std::move(answer);
    exchange_.wake();
  }
  void poll(Exchange& exchange) override {
    if (answer_) exchange.respond(*answer_);
  }

 private:
  Planning& planning_;
  Exchange& exchange_;
  std::optional<HttpResponse> answer_;
};

Planning::Planning(Planner planner, Seconds time_limit, HttpServer& server)
    : planner_(std::move(planner)), time_limit_(time_limit), server_(server) {}

Planning::~Planning() {
  is_unwanted_ = true;
  if (thread_.joinable()) thread_.join();
}

HttpResponse Planning::search(const std::vector<PlanFlag>& flags) const {
  const WallClock::time_point deadline = WallClock::now() + duration_of(time_limit_);
  const StopWanted wanted = [&] { return is_unwanted_ || WallClock::now() > deadline; };
  const InterruptScope scope(&wanted);
  try {
    return {.body = planner_(flags)};
  } catch (const Refusal& refusal) {
    return error_response(refusal);
  } catch (const Interrupted&) {
    return error_response(Refusal(
        503,
        fmt::format("the search passed its limit of {}; ask it with `racktwin plan`, or raise --plan-timeout",
                    show(time_limit_)),
        "plan_timeout"));
  }
}

void Planning::start(std::vector<PlanFlag> flags, Exchange& exchange) {
  collect();
  if (thread_.joinable())
    throw Refusal(503, "another plan is being made; try again in a moment", "planner_busy");
  is_unwanted_ = is_done_ = false;
  thread_ = std::thread([this, asked = std::move(flags)] {
    answer_ = search(asked);
    is_done_ = true;
    server_.poke();
  });
  exchange.hold(std::make_unique<Wait>(*this, exchange));
}

void Planning::collect() {
  if (!thread_.joinable() || !is_done_) return;
  thread_.join();
  if (Wait* const wait = std::exchange(waiting_, nullptr)) wait->take(std::move(answer_));
}

}  // namespace racktwin::server
