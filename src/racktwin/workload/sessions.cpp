#include "racktwin/workload/sessions.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <unordered_set>

#include "racktwin/workload/distribution.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {

namespace {

// Enough that their means are within a per cent or two of the distributions'.
constexpr int kTurnsDrawn = 200'000;
constexpr int kFewestDrawn = 64;
constexpr int kMostDrawn = 8192;
// Of the room in a context, the most that a rewritten history takes.
constexpr double kCompactedShare = 0.75;

// Each session has streams of its own, so that a small change to a load makes a small one to what is drawn.
class SessionDrawer {
 public:
  SessionDrawer(int max_context, std::uint64_t number)
      : max_context_(max_context), random_(number, "sessions"), subagents_(number, "sub-agents") {}

  // The shares place its number of turns, and its first prompt, in their distributions.
  std::vector<Turn> draw(const Workload& load, double count_share, double input_share) {
    const Turns& turns = load.turns;
    const int room = std::min(max_context_ - load.output.most, turns.most_input);
    std::vector<Turn> session;
    if (const double tie = turns.correlation; tie != 0) {
      input_share = normal_below(tie * normal_score(count_share) +
                                 std::sqrt(1 - tie * tie) * normal_score(input_share));
    }
    Turn turn{.input = length_at(load.input, input_share) + load.visual.whole_tokens(),
              .reused = load.prefix_tokens,
              .opens = true};
    bool is_limited = turns.compacted && turn.input > room;
    if (is_limited) turn.input = compacted(load, room);
    for (int left = length_at(turns.count, count_share); left > 0; --left) {
      turn.output = load.output.draw(random_);
      turn.visual = load.visual;
      session.push_back(turn);
      if (turns.subagent && subagents_.uniform() < turns.subagent_rate)
        add_subagent(*turns.subagent, session);
      const int last = turn.input;
      const int history = last + static_cast<int>(std::lround(turns.answer_reuse * turn.output));
      const bool is_edited = happens(turns.edit_rate);
      turn = {.input = history + load.visual.whole_tokens() +
                       (last < turns.early_until ? turns.early_added : turns.added).draw(random_),
              .reused = history,
              .pause = (is_edited && turns.edit_delay ? *turns.edit_delay : turns.delay).draw(random_)};
      const bool overflows = left > 1 && turn.input > room;
      is_limited = is_limited || overflows;
      if (overflows && !turns.compacted) break;
      const bool is_compacted =
          turns.compacted && (overflows || (happens(turns.compaction_rate) && last >= turns.compaction_from));
      if (is_compacted) turn.input = compacted(load, room);
      if (is_compacted || is_edited)
        turn.reused =
            std::max(load.prefix_tokens, static_cast<int>(turns.rewrite_reuse * std::min(last, turn.input)));
    }
    is_limited_ = is_limited && room < turns.most_input;
    return session;
  }

  // By the model's context.
  bool is_limited() const { return is_limited_; }

 private:
  static int length_at(const LengthRange& range, double share) {
    return range.tail
               ? static_cast<int>(std::lround(range.quantile(share)))
               : std::min(range.most, range.least + static_cast<int>(share * (range.most - range.least + 1)));
  }

  bool happens(double chance) { return chance > 0 && random_.uniform() < chance; }

  int compacted(const Workload& load, int room) {
    const int most = static_cast<int>(kCompactedShare * room);
    int length = most + 1;
    for (int tries = 0; tries < 16 && length > most; ++tries) length = load.turns.compacted->draw(random_);
    return std::max({std::min(length, most), load.prefix_tokens, 1});
  }

  void add_subagent(const Workload& load, std::vector<Turn>& session) {
    SessionDrawer drawer(max_context_, subagents_.bits());
    const double count_share = subagents_.uniform();
    for (Turn turn : drawer.draw(load, count_share, subagents_.uniform())) {
      turn.is_subagent = true;
      if (turn.input + turn.output <= max_context_) session.push_back(turn);
    }
  }

  int max_context_;
  Random random_, subagents_;
  bool is_limited_ = false;
};

// By block ids, where it has them.
int reused_after(const Arrival& last, const Arrival& next) {
  const auto shared = std::ranges::mismatch(last.blocks, next.blocks).in1 - last.blocks.begin();
  return std::max(next.reused.value_or(0),
                  next.block_ends.empty() ? next.tokens_in(static_cast<int>(shared)) : 0);
}

// A history takes room for its pause, or until it is dropped. What no turn comes back to is always dropped.
std::vector<Sessions::Retention> retention_of(std::span<const Turn> turns) {
  constexpr int kDoublings = 25;
  const double share = 1 / static_cast<double>(turns.size());
  std::array<Sessions::Retention, kDoublings + 1> by_pause{};
  Sessions::Retention sum;
  double waiting = 0;
  for (const Turn& turn : turns) {
    const double reused = std::min(turn.reused, turn.input);
    Sessions::Retention& bin = by_pause[std::clamp(std::ilogb(turn.pause.value() + 0.1) + 1, 0, kDoublings)];
    bin.held += share * reused * turn.pause;
    bin.reused += share * reused;
    bin.pairs += share * reused * reused / 2;
    waiting += share * (turn.input + turn.output);
    sum.pairs += share * turn.input * turn.input / 2;
  }
  std::vector<Sessions::Retention> all;
  for (Seconds time = kSecond; const Sessions::Retention& bin : by_pause) {
    sum = {time, sum.held + bin.held, sum.reused + bin.reused, sum.pairs - bin.pairs};
    all.push_back({time, sum.held + time * (waiting - sum.reused), sum.reused, sum.pairs});
    time *= 2;
  }
  return all;
}

}  // namespace

double evenly_spread(double n) {
  return std::fmod(n * std::numbers::phi, 1.0);
}

Sessions::Sessions(const Workload& load, int max_context) {
  const int count = std::clamp(kTurnsDrawn / load.turns.count.mean(), kFewestDrawn, kMostDrawn);
  std::vector<std::vector<Turn>> sessions(count);
  for (int at = 0; at < count; ++at) {
    SessionDrawer drawer(max_context, at);
    sessions[at] = drawer.draw(load, (at + 0.5) / count, evenly_spread(at + 0.5));
    limited_ += drawer.is_limited() ? 1 : 0;
  }
  limited_ /= count;
  hold(sessions, max_context);
}

Sessions::Sessions(std::shared_ptr<const Recording> trace, int max_context) : trace_(std::move(trace)) {
  std::vector<std::vector<Turn>> sessions;
  const Arrival* last = nullptr;
  // By its ids, what of a first prompt an earlier first prompt had.
  std::unordered_set<std::uint64_t> openings;
  const auto shared_by = [&](const Arrival& first) {
    if (!first.block_ends.empty()) return first.reused.value_or(0);
    return first.tokens_in(static_cast<int>(std::ranges::count_if(
        first.blocks, [&](std::uint64_t key) { return !openings.insert(key).second; })));
  };
  for (const Arrival& arrival : trace_->held()) {
    if (!arrival.pause) sessions.emplace_back();
    sessions.back().push_back(
        {.input = arrival.input,
         .output = arrival.output,
         .reused = arrival.pause && last != nullptr ? reused_after(*last, arrival) : shared_by(arrival),
         .opens = !arrival.pause,
         .pause = arrival.pause.value_or(Seconds()),
         .visual = arrival.visual});
    last = &arrival;
  }
  hold(sessions, max_context);
}

void Sessions::hold(const std::vector<std::vector<Turn>>& sessions, int max_context) {
  std::multimap<double, const std::vector<Turn>*> by_prompts;
  double inputs = 0;
  double outputs = 0;
  double reused = 0;
  for (const std::vector<Turn>& session : sessions) {
    const double before = inputs;
    for (const Turn& turn : session) {
      inputs += turn.input;
      outputs += turn.output;
      reused += std::min(turn.reused, turn.input);
      means_.pause += turn.pause;
      means_.brief_pause += std::min(turn.pause, 60 * kSecond);
      longest_pause_ = std::max(longest_pause_, turn.pause);
      const int length = turn.input + turn.output;
      if (length <= max_context && length > longest_.input + longest_.output)
        longest_ = {turn.input, turn.output};
    }
    by_prompts.emplace((inputs - before) / static_cast<double>(session.size()), &session);
  }
  for (const auto& [prompt, session] : by_prompts) {
    turns_.insert(turns_.end(), session->begin(), session->end());
    starts_.push_back(turns_.size());
  }
  retention_ = retention_of(turns_);
  const auto count = static_cast<double>(turns_.size());
  const auto mean = [&](double sum) { return static_cast<int>(std::lround(sum / count)); };
  means_ = {count / static_cast<double>(size()),
            {mean(inputs), mean(outputs)},
            mean(reused),
            means_.pause / count,
            means_.brief_pause / count};
}

}  // namespace racktwin
