#include "racktwin/serving/supervision.hpp"

#include <utility>

namespace racktwin {

Supervision::Supervision(Supervisor& supervisor, SupervisedHost& host)
    : supervisor_(supervisor), host_(host), rule_(supervisor.retry_rule()), turn_(supervisor.next_turn()) {}

std::optional<Instant> Supervision::due_before(std::optional<Instant> next_event) const {
  if (!next_event && to_retry_.empty() && stranded_.empty()) return std::nullopt;
  std::optional<Instant> due = turn_;
  for (const std::deque<Kept>* kept : {&to_retry_, &stranded_}) {
    if (!kept->empty() && (!due || kept->front().until < *due)) due = kept->front().until;
  }
  return due && next_event && *next_event < *due ? std::nullopt : due;
}

void Supervision::act(Instant now) {
  now_ = now;
  if (turn_ && *turn_ <= now) {
    supervisor_.take_turn(*this, now);
    turn_ = supervisor_.next_turn();
  }
  if (host_.is_serving()) {
    for (const Kept& kept : std::exchange(stranded_, {})) host_.dispatch(kept.id);
  }
  for (; !to_retry_.empty() && to_retry_.front().until <= now; to_retry_.pop_front())
    send(to_retry_.front().id, now);
  for (; !stranded_.empty() && stranded_.front().until <= now; stranded_.pop_front())
    host_.turn_away(stranded_.front().id, Rejection::lost);
}

void Supervision::send(RequestId id, Instant now) {
  if (host_.is_serving()) {
    host_.dispatch(id);
  } else {
    stranded_.push_back({id, now + rule_.patience});
  }
}

void Supervision::retry(RequestId id, Instant now) {
  Request& request = host_.request(id);
  if (request.retries == rule_.most_retries) {
    host_.turn_away(id, Rejection::lost);
    return;
  }
  Request fresh;
  fresh.number = request.number;
  fresh.retries = request.retries + 1;
  fresh.ticket = request.ticket + 1;
  static_cast<Submission&>(fresh) = std::move(static_cast<Submission&>(request));
  request = std::move(fresh);
  to_retry_.push_back({id, now + rule_.delay});
}

int Supervision::stop(std::span<const int> workers) {
  const std::vector<RequestId> interrupted = host_.stop_workers(workers);
  for (const RequestId id : interrupted) retry(id, now_);
  return static_cast<int>(interrupted.size());
}

void Supervision::resume(int worker) {
  host_.worker(worker).resume();
}

void Supervision::set_pace(int worker, Pace* pace) {
  host_.worker(worker).set_pace(pace, now_);
}

}  // namespace racktwin
