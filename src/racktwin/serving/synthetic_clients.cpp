#include "racktwin/serving/synthetic_clients.hpp"

namespace racktwin {
SyntheticClients::SyntheticClients(const Workload& load, int most_open)
    : load_(load),
      most_open_(load.concurrency.value_or(most_open)),
      lengths_(load.seed, "lengths"),
      gaps_(load.seed, "arrivals"),
      pauses_(load.seed, "pauses") {}

bool SyntheticClients::may_open() const {
  return std::ssize(sessions_) - std::ssize(closed_) < most_open_;
}

std::optional<Instant> SyntheticClients::due() const {
  if (load_.requests && sent_ == *load_.requests) return std::nullopt;
  if (next_turns_.empty()) return may_open() ? std::optional(next_start_) : std::nullopt;
  return may_open() ? std::min(next_start_, next_turns_.next_time()) : next_turns_.next_time();
}

int SyntheticClients::open_session() {
  if (closed_.empty()) {
    closed_.push_back(static_cast<int>(sessions_.size()));
    sessions_.emplace_back();
  }
  const int index = closed_.back();
  closed_.pop_back();
  Session& session = sessions_[index];
  session = {.key = Random::mix(++opened_), .input = load_.input.draw(lengths_)};
  // Pauses of random length spread the sessions over all turns in the end, but only after many whole
  // sessions.
  if (!load_.requests && load_.turns.delay > Seconds() && opened_ <= load_.concurrency) {
    session.turn = static_cast<int>(opened_ % load_.turns.count);
    session.input += session.turn * (load_.turns.added.mean() + load_.output.mean());
  }
  return index;
}

// The shared prefix is one block, with the same key in every session, and each turn's prompt ends another.
void SyntheticClients::add_blocks(Session& session, Arrival& arrival) const {
  std::vector<int>& ends = session.block_ends;
  if (ends.empty() && load_.prefix_tokens > 0) ends.push_back(load_.prefix_tokens);
  if (load_.turns.count > 1 && (ends.empty() || ends.back() < session.input)) ends.push_back(session.input);
  arrival.block_ends = ends;
  for (const int end : ends)
    arrival.blocks.push_back(end == load_.prefix_tokens ? 0 : Random::mix(session.key + end));
}

Submission SyntheticClients::send(Instant now) {
  Submission submission{.sent = now};
  if (!next_turns_.empty() && next_turns_.next_time() <= now) {
    submission.session = next_turns_.take();
  } else {
    submission.session = open_session();
    is_holding_back_ = !load_.concurrency && now > next_start_;
    if (!load_.concurrency) submission.sent = next_start_;
    if (load_.rate) next_start_ = next_start_ + gaps_.exponential() / *load_.rate;
  }
  Session& session = sessions_[submission.session];
  const int output = load_.output.draw(lengths_);
  submission.arrival = {submission.sent - Instant(), session.input, output};
  add_blocks(session, submission.arrival);
  ++sent_;
  return submission;
}

void SyntheticClients::completed(const Request& request, Instant now) {
  Session& session = sessions_[request.session];
  if (++session.turn == load_.turns.count) {
    closed_.push_back(request.session);
    return;
  }
  session.input += request.arrival.output + load_.turns.added.draw(lengths_);
  next_turns_.schedule(now + load_.turns.delay * pauses_.exponential(), request.session);
}

void SyntheticClients::rejected(const Request& request, Rejection /*reason*/, Instant /*now*/) {
  closed_.push_back(request.session);
}

}  // namespace racktwin
