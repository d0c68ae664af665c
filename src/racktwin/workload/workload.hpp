#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "racktwin/core/units.hpp"
#include "racktwin/workload/lengths.hpp"

namespace racktwin {

inline constexpr int kMostClients = 2'000'000;

inline constexpr int kMostRequests = 1'000'000'000;

inline constexpr int kMostTurns = 1000;

// Conversations in which each turn resends everything before it.
struct Turns {
  int count = 1;
  LengthRange added;  // new prompt tokens in each turn after the first
  Seconds delay;      // the mean pause after an answer, for a person or a tool
};

class Recording;

// A source of sessions. They arrive in a closed loop, at a rate, or as recorded. With several turns,
// `concurrency` and `rate` count sessions.
struct Workload {
  LengthRange input;
  LengthRange output;
  int prefix_tokens = 0;  // of the input, shared by all requests
  Turns turns;
  std::optional<int> concurrency;
  std::optional<PerSecond> rate;
  // Empty: the steady state.
  std::optional<std::int64_t> requests;
  std::uint64_t seed = 0;
  // Replaces all of the above.
  std::shared_ptr<const Recording> recording;
  double pace = 1;  // at which it is played

  bool has_arrivals() const { return recording || concurrency || rate; }

  // Whether the seed bears on it.
  bool has_chance() const { return !input.is_fixed() || !output.is_fixed() || rate || turns.count > 1; }

  // So many times the arrivals.
  Workload times(double factor) const;
  // Of a session's last turn.
  int longest_input() const;
  int mean_input() const;
};

// The lengths of one request.
struct Lengths {
  int input = 0;
  int output = 0;
};
Lengths typical_lengths(const Workload& load);
// Of a load that is not recorded.
inline Lengths longest_lengths(const Workload& load) {
  return {load.longest_input(), load.output.most};
}

}  // namespace racktwin
