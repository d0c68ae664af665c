#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "racktwin/core/units.hpp"
#include "racktwin/workload/arrival.hpp"
#include "racktwin/workload/lengths.hpp"

namespace racktwin {

inline constexpr int kMostClients = 2'000'000;

inline constexpr int kMostRequests = 1'000'000'000;

inline constexpr int kMostTurns = 10'000;

class Recording;
class Sessions;
struct Workload;

// Conversations in which each turn resends everything before it.
struct Turns {
  LengthRange count{1, 1};
  LengthRange added;  // new prompt tokens in each turn after the first
  Pause delay;        // after an answer, for a person or a tool
  // In place of `added`, after a prompt shorter than `early_until`. Agents read much while they know little.
  LengthRange early_added;
  int early_until = 0;
  // Of `count` with the first prompt, as that of their normal scores.
  double correlation = 0;
  double answer_reuse = 1;            // the share of an answer that the next prompt finds cached
  int most_input = kLongestSequence;  // a context limit of the traffic's own, beside the model's
  // After this share of the prompts of `compaction_from` or more, and at the context limit, the history is
  // rewritten as a prompt of `compacted` tokens. Without that length, a session ends at the limit.
  double compaction_rate = 0;
  int compaction_from = 0;
  std::optional<LengthRange> compacted;
  // After this share of the turns it is edited, and keeps its length. Editors have often been away for long.
  double edit_rate = 0;
  std::optional<Pause> edit_delay;
  double rewrite_reuse = 0;  // the leading share of a history that outlasts a compaction or an edit
  // After this share of them, a session of another kind runs while this one waits.
  double subagent_rate = 0;
  std::shared_ptr<const Workload> subagent;
};

// The lengths of one request.
struct Lengths {
  int input = 0;
  int output = 0;
};

// A source of sessions. They arrive in a closed loop, at a rate, or as recorded. With several turns,
// `concurrency` and `rate` count sessions.
struct Workload {
  LengthRange input;  // of text
  LengthRange output;
  int prefix_tokens = 0;  // of the input, shared by all requests
  Visual visual;          // that each request adds to its text
  Turns turns;
  std::optional<int> concurrency;
  std::optional<PerSecond> rate;
  double burstiness = 1;  // as draw_gap() takes it
  // Empty: the steady state.
  std::optional<std::int64_t> requests;
  std::uint64_t seed = 0;
  bool is_cut_to_context = false;  // its tails stop at the model's limit

  // The turns as they are played: drawn by within(), or a trace's own in place of the lengths above.
  std::shared_ptr<const Sessions> sessions;
  // About how long a request will take, where a search knows. It saves some false starts.
  std::optional<Seconds> likely_response;
  bool has_lost_caches = false;  // just before its steady state is measured
  // Replaces all of the above.
  std::shared_ptr<const Recording> recording;
  double pace = 1;  // at which it is played

  bool has_arrivals() const { return recording || concurrency || rate; }

  // Whether the seed bears on it.
  bool has_chance() const { return !input.is_fixed() || !output.is_fixed() || rate || has_turns(); }
  bool has_turns() const { return sessions || turns.count.most > 1 || turns.subagent; }
  bool has_tails() const {
    return input.tail || output.tail || (has_turns() && (turns.count.tail || turns.added.tail));
  }

  // The one that it plays, once or again and again. Null if it is drawn.
  const Recording* trace() const;
  // So many times the arrivals.
  Workload times(double factor) const;
  // Ready to be served by a model with this context limit. What follows needs it, where there are turns.
  Workload within(int max_context) const;
  // Requests in a session, and the pause for each request.
  double mean_turns() const;
  Seconds mean_pause() const;
  Visual mean_visual() const;
};

Lengths typical_lengths(const Workload& load);
// Of a load that is not recorded.
Lengths longest_lengths(const Workload& load);

}  // namespace racktwin
