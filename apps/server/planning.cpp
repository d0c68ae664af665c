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

Planning::Planning(Seconds time_limit, HttpServer& server) : time_limit_(time_limit), server_(server) {}

Planning::~Planning() {
  is_unwanted_ = true;
  if (thread_.joinable()) thread_.join();
}

HttpResponse Planning::search(const Command& command, const std::vector<Given>& options) const {
  const WallClock::time_point deadline = WallClock::now() + duration_of(time_limit_);
  const StopWanted wanted = [&] { return is_unwanted_ || WallClock::now() > deadline; };
  const InterruptScope scope(&wanted);
  std::string json;
  std::string error;
  const Recipient recipient{[](const std::string&) {}, [&](std::string_view line) { error = line; }, &json};
  try {
    const Exit status =
        reporting_errors(recipient, [&] { return Question(command).ask(options, recipient); });
    if (!json.empty()) return {.body = json};
    return error_response(
        Refusal(status == Exit::our_bug ? 500 : 400, error, "", keyword_of(option_of(error))));
  } catch (const Interrupted&) {
    return error_response(Refusal(
        503,
        fmt::format("the search passed its limit of {}; ask it with `racktwin plan`, or raise --plan-timeout",
                    show(time_limit_)),
        "plan_timeout"));
  }
}

void Planning::start(const Command& command, std::vector<Given> options, Exchange& exchange) {
  collect();
  if (thread_.joinable())
    throw Refusal(503, "another plan is being made; try again in a moment", "planner_busy");
  is_unwanted_ = is_done_ = false;
  thread_ = std::thread([this, &command, asked = std::move(options)] {
    answer_ = search(command, asked);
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
