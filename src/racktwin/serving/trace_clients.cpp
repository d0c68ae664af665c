#include "racktwin/serving/trace_clients.hpp"

#include <algorithm>
#include <utility>

namespace racktwin {

std::optional<Instant> TraceClients::due() const {
  if (next_turns_.empty()) return next_start_;
  return std::min(next_start_.value_or(next_turns_.next_time()), next_turns_.next_time());
}

Arrival TraceClients::take_next() {
  std::optional<Arrival> taken = std::exchange(next_, arrivals_.next());
  next_start_ = next_ ? std::optional(Instant() + next_->time / pace_) : std::nullopt;
  return std::move(taken).value_or(Arrival());
}

Submission TraceClients::send(Instant now) {
  if (!next_turns_.empty() && next_turns_.next_time() <= now) {
    const int session = next_turns_.take();
    Submission turn{std::move(left_[session].back()), now, session};
    left_[session].pop_back();
    return turn;
  }
  Submission first{take_next(), now};
  if (!next_ || !next_->pause) return first;
  if (closed_.empty()) {
    closed_.push_back(static_cast<int>(left_.size()));
    left_.emplace_back();
  }
  first.session = closed_.back();
  closed_.pop_back();
  while (next_ && next_->pause) left_[first.session].push_back(take_next());
  std::ranges::reverse(left_[first.session]);
  return first;
}

void TraceClients::completed(const Request& request, Instant now) {
  const std::vector<Arrival>& left = left_[request.session];
  if (!left.empty()) return next_turns_.schedule(now + *left.back().pause / pace_, request.session);
  if (request.session > 0) closed_.push_back(request.session);
}

}  // namespace racktwin
