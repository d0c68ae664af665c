#include "racktwin/serving/control/control_loop.hpp"

#include <utility>

namespace racktwin {

void ControlLoop::add(Controller& controller) {
  turns_.emplace_back(&controller, controller.next_turn());
  rule_ = controller.retry_rule().value_or(rule_);
}

void ControlLoop::ask_for_next_turn() {
  for (auto& [controller, turn] : turns_) turn = controller->next_turn();
}

std::optional<Instant> ControlLoop::due_before(std::optional<Instant> next_event) const {
  if (!next_event && to_retry_.empty() && stranded_.empty()) return std::nullopt;
  std::optional<Instant> due;
  for (const auto& [controller, turn] : turns_) due = earlier(due, turn);
  for (const std::deque<Kept>* kept : {&to_retry_, &stranded_}) {
    if (!kept->empty()) due = earlier(due, kept->front().until);
  }
  return due && next_event && *next_event < *due ? std::nullopt : due;
}

void ControlLoop::act(Instant now) {
  now_ = now;
  for (auto& [controller, turn] : turns_) {
    if (!turn || *turn > now) continue;
    controller->take_turn(*this, now);
    turn = controller->next_turn();
  }
  if (host_.is_serving()) {
    for (const Kept& kept : std::exchange(stranded_, {})) host_.dispatch(kept.id);
  }
  for (; !to_retry_.empty() && to_retry_.front().until <= now; to_retry_.pop_front())
    send(to_retry_.front().id, now);
  for (; !stranded_.empty() && stranded_.front().until <= now; stranded_.pop_front())
    host_.turn_away(stranded_.front().id, Rejection::lost);
}

void ControlLoop::send(RequestId id, Instant now) {
  if (host_.is_serving()) {
    host_.dispatch(id);
  } else {
    stranded_.push_back({id, now + rule_.patience});
  }
}

void ControlLoop::retry(RequestId id, Instant now) {
  Request& request = host_.request(id);
  if (request.retries == rule_.most_retries) {
    host_.turn_away(id, Rejection::lost);
    return;
  }
  Request fresh;
  fresh.number = request.number;
  fresh.accept_length = request.accept_length;
  fresh.adapter = request.adapter;
  fresh.retries = request.retries + 1;
  fresh.ticket = request.ticket + 1;
  static_cast<Submission&>(fresh) = std::move(static_cast<Submission&>(request));
  request = std::move(fresh);
  to_retry_.push_back({id, now + rule_.delay});
}

void ControlLoop::drop_abandoned() {
  for (std::deque<Kept>* waiting : {&to_retry_, &stranded_}) {
    std::erase_if(*waiting, [&](const Kept& kept) {
      if (!host_.is_abandoned(kept.id)) return false;
      host_.turn_away(kept.id, Rejection::lost);
      return true;
    });
  }
}

int ControlLoop::stop(std::span<const int> workers) {
  const std::vector<RequestId> interrupted = host_.stop_workers(workers);
  for (const RequestId id : interrupted) retry(id, now_);
  return static_cast<int>(interrupted.size());
}

void ControlLoop::resume(int worker) {
  host_.worker(worker).resume();
}

void ControlLoop::set_pricer(int worker, StepPricer* pricing) {
  host_.worker(worker).set_pricer(pricing, now_);
}

}  // namespace racktwin
