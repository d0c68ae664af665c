#include "racktwin/serving/synthetic_clients.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/workload/distribution.hpp"

namespace racktwin {

namespace {

// Of a request's time, about this share grows with its answer.
constexpr double kAnsweringShare = 0.85;

}  // namespace

PerSecond steady_flow(const Workload& load, Seconds response) {
  const PerSecond closed = load.concurrency.value_or(kMostClients) / (load.mean_pause() + response);
  return load.rate ? std::min(closed, *load.rate * load.mean_turns()) : closed;
}

Arrival draw_request(const Workload& load, Random& lengths) {
  Arrival arrival{.input = load.input.draw(lengths) + load.visual.whole_tokens(),
                  .output = load.output.draw(lengths),
                  .visual = load.visual};
  if (load.prefix_tokens > 0) {
    arrival.blocks = {History::kSharedPrefix};
    arrival.block_ends = {load.prefix_tokens};
  }
  return arrival;
}

SyntheticClients::SyntheticClients(const Workload& load, int most_open)
    : load_(load),
      most_open_(load.concurrency.value_or(most_open)),
      lengths_(load.seed, "lengths"),
      gaps_(load.seed, "arrivals"),
      choice_(1e6 * Random(load.seed, "sessions").uniform()) {}

// With all the load's sessions laid end to end, the open ones are found at equal steps of time.
void SyntheticClients::start_steady(Seconds response) {
  const Sessions& all = *load_.sessions;
  const PerSecond flow = steady_flow(load_, response);
  const Seconds cycle = load_.mean_pause() + response;
  const double open = std::max(1.0, std::round(flow * cycle));
  const Seconds step = cycle * static_cast<double>(all.turns().size()) / open;
  Seconds found_at = step * lengths_.uniform();
  sessions_.reserve(static_cast<std::size_t>(1.1 * open));
  past_.reserve(static_cast<std::size_t>(1.5 * open));
  for (std::size_t at = 0; at < all.size(); ++at) {
    const std::span<const Turn> turns = all[at];
    for (std::size_t next = 0; next < turns.size(); ++next) {
      const Turn& turn = turns[next];
      const Seconds answering =
          response * std::lerp(1, 1.0 * turn.output / all.means().lengths.output, kAnsweringShare);
      for (; found_at < turn.pause + answering && may_open(); found_at += step)
        resume(turns, next, found_at, answering);
      found_at -= turn.pause + answering;
    }
  }
  // What is older than every pause pushes nothing out that will be asked for.
  leave_old_histories(flow, std::min(all.longest_pause(), 2 * cycle * load_.mean_turns()));
  if (load_.rate) next_start_ = Instant() + next_gap();
}

// With answers laid end to end, those under way are found at equal steps, so a long one is found more often.
int SyntheticClients::start_decoding(int requests, Seconds response) {
  constexpr int kLeadInShare = 4;
  lead_in_ = whole_lead_in_ = requests / kLeadInShare;
  Random earlier(load_.seed, "under way");
  const int step = load_.output.mean();
  for (auto found_at = static_cast<int>(step * earlier.uniform()); std::ssize(under_way_) < requests;) {
    Arrival arrival = draw_request(load_, earlier);
    arrival.blocks.clear();
    for (; found_at < arrival.output; found_at += step) {
      const double share = evenly_spread(static_cast<double>(under_way_.size()));
      under_way_.push_back({.arrival = arrival,
                            .sent = Instant() + -share * arrival.output / step * response,
                            .head_start = std::max(1, static_cast<int>(share * arrival.output))});
      if (arrival.output == 1) under_way_.pop_back();
    }
    found_at -= arrival.output;
  }
  return lead_in_;
}

// A session is found so far into a turn's pause, or beyond it into its answer.
void SyntheticClients::resume(std::span<const Turn> turns, std::size_t next, Seconds found_at,
                              Seconds answering) {
  const Turn& turn = turns[next];
  const int index = open_session(turns.subspan(next));
  const Seconds under_way = std::max(Seconds(), found_at - turn.pause);
  const int head_start =
      std::min(turn.output - 1, static_cast<int>(std::ceil(turn.output * (under_way / answering))));
  sessions_[index].under_way = under_way;
  sessions_[index].head_start = head_start;
  next_turns_.schedule(Instant() + std::max(Seconds(), turn.pause - found_at), index);
  const Seconds age = head_start > 0 ? Seconds() : found_at;
  for (const bool is_subagent : {false, true}) {
    if (is_subagent && !turn.is_subagent) continue;
    const auto before = turns.first(head_start > 0 ? next + 1 : next);
    const auto last = std::ranges::find(before.rbegin(), before.rend(), is_subagent, &Turn::is_subagent);
    if (last == before.rend()) continue;
    Turn whole = *last;
    whole.reused = std::ranges::find(last, before.rend(), std::pair(true, is_subagent), [](const Turn& each) {
                     return std::pair(each.opens, each.is_subagent);
                   })->reused;
    whole.opens = true;
    past_.push_back({age, {.arrival = arrival_of(sessions_[index], whole), .session = index}});
  }
}

// Those of sessions that have ended, or been compacted, take room until they are the oldest.
void SyntheticClients::leave_old_histories(PerSecond flow, Seconds horizon) {
  const Sessions::Means& means = load_.sessions->means();
  const PerSecond left = flow * std::max(1, means.lengths.input + means.lengths.output - means.reused);
  // The older they are, the more of them one filler stands for.
  const double fineness = std::max(64.0, static_cast<double>(sessions_.size()) / 16);
  for (Seconds age; age < horizon;) {
    const int tokens =
        static_cast<int>(std::clamp<double>(left * age / fineness, means.lengths.input, kLongestSequence));
    age += tokens / left;
    Session ended{.number = opened_++};
    past_.push_back({age,
                     {.arrival = arrival_of(ended, {.input = tokens, .output = 1, .opens = true}),
                      .session = ended.number}});
  }
}

void SyntheticClients::recall(const std::function<void(const Submission&)>& tell) {
  if (load_.has_lost_caches) past_.clear();
  std::vector<std::pair<Seconds, std::size_t>> by_age;
  by_age.reserve(past_.size());
  for (const Past& each : past_) by_age.emplace_back(-1 * each.age, by_age.size());
  std::ranges::sort(by_age);
  for (const auto& [age, at] : by_age) tell(past_[at].submission);
  past_.clear();
}

Seconds SyntheticClients::next_gap() {
  return load_.burstiness == 1 ? gaps_.exponential() / *load_.rate
                               : draw_gap(gaps_, *load_.rate, load_.burstiness);
}

bool SyntheticClients::may_open() const {
  return std::ssize(sessions_) - std::ssize(closed_) < most_open_;
}

std::optional<Instant> SyntheticClients::due() const {
  if (!under_way_.empty() && lead_in_ == 0) return found_at_;
  if (load_.requests && sent_ == *load_.requests) return std::nullopt;
  if (next_turns_.empty()) return may_open() ? std::optional(next_start_) : std::nullopt;
  return may_open() ? std::min(next_start_, next_turns_.next_time()) : next_turns_.next_time();
}

int SyntheticClients::open_session(std::span<const Turn> turns) {
  if (closed_.empty()) {
    closed_.push_back(static_cast<int>(sessions_.size()));
    sessions_.emplace_back();
  }
  const int index = closed_.back();
  closed_.pop_back();
  sessions_[index].number = opened_++;
  sessions_[index].turns = turns;
  return index;
}

Arrival SyntheticClients::arrival_of(Session& session, const Turn& turn) {
  History& history = turn.is_subagent ? session.of_subagent : session.own;
  if (turn.opens) history = History(++histories_);
  Arrival arrival{.input = turn.input,
                  .output = turn.output,
                  .session = session.number,
                  .is_subagent = turn.is_subagent,
                  .visual = turn.visual};
  history.describe(arrival, turn.reused);
  return arrival;
}

Submission SyntheticClients::send(Instant now) {
  Submission submission{.sent = now};
  if (!under_way_.empty() && lead_in_ == 0) {
    submission = std::move(under_way_.back());
    submission.sent = now + (submission.sent - Instant());
    under_way_.pop_back();
    submission.session = open_session({});
    return submission;
  }
  if (!next_turns_.empty() && next_turns_.next_time() <= now) {
    submission.session = next_turns_.take();
  } else {
    const Sessions* all = load_.sessions.get();
    // Choices that are spread evenly give a short run the load's own mix.
    submission.session = open_session(
        all == nullptr
            ? std::span<const Turn>()
            : (*all)[static_cast<std::size_t>(evenly_spread(++choice_) * static_cast<double>(all->size()))]);
    is_holding_back_ = !load_.concurrency && now > next_start_;
    if (!load_.concurrency) submission.sent = next_start_;
    if (load_.rate) next_start_ = next_start_ + next_gap();
  }
  Arrival& arrival = submission.arrival;
  if (Session& session = sessions_[submission.session]; !session.turns.empty()) {
    Turn turn = session.turns.front();
    submission.head_start = std::exchange(session.head_start, 0);
    if (submission.head_start > 0) {
      submission.sent = now + -1 * session.under_way;
      turn.reused = turn.input;
      turn.opens = false;
    }
    arrival = arrival_of(session, turn);
    session.turns = session.turns.subspan(1);
  } else {
    arrival = draw_request(load_, lengths_);
    if (sent_ < whole_lead_in_) arrival.output = std::min(arrival.output, 2);
  }
  arrival.time = submission.sent - Instant();
  ++sent_;
  return submission;
}

void SyntheticClients::completed(const Request& request, Instant now) {
  if (lead_in_ > 0) {
    --lead_in_;
    found_at_ = now;
  }
  const std::span<const Turn> left = sessions_[request.session].turns;
  if (left.empty()) return closed_.push_back(request.session);
  next_turns_.schedule(now + left.front().pause, request.session);
}

void SyntheticClients::rejected(const Request& request, Rejection /*reason*/, Instant now) {
  completed(request, now);
}

}  // namespace racktwin
