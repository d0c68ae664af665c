#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "racktwin/core/units.hpp"

namespace racktwin {

inline constexpr int kLongestSequence = 100'000'000;
inline constexpr int kMostClients = 2'000'000;

inline constexpr int kMostRequests = 1'000'000'000;

inline constexpr int kMostTurns = 1000;

// Uniform, both ends included.
struct LengthRange {
  int least = 0;
  int most = 0;

  int mean() const { return (least + most + 1) / 2; }
  bool is_fixed() const { return least == most; }
};

// 8192, or 6554:8192
LengthRange parse_length_range(std::string_view text);
std::string to_string(LengthRange range);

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

  bool has_arrivals() const { return recording || concurrency || rate; }
  // Whether the seed bears on it.
  bool has_chance() const { return !input.is_fixed() || !output.is_fixed() || rate || turns.count > 1; }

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
