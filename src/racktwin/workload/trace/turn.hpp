#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "racktwin/workload/arrival.hpp"
#include "racktwin/workload/trace/sorted_rows.hpp"

namespace racktwin::trace {

// What a row tells beyond its time, lengths and block ids. Only files with such columns pay for it.
struct Turn {
  static constexpr int kUnknown = -1;

  int session = kUnknown;
  int family = kUnknown;  // the session that spawned this one, or else itself
  int reusable = kUnknown;
  int cache_read = kUnknown;
  int cache_written = 0;
  Visual visual;
  bool is_subagent = false;
  bool has_local_ids = false;      // which mean nothing outside the family
  bool has_only_full_ids = false;  // none for a partial block
  bool adds_to_history = false;    // its input is only the new tokens
  bool has_time = true;            // else it is filed under the time of the turn before
  bool continues = false;          // its session has an earlier turn, if only outside the window
  // In their columns' units, until unfold() makes the pause microseconds.
  double pause = kUnknown;
  double latency = 0;
  double period = 0;        // that a row of totals covers, if it says
  std::int64_t micros = 0;  // the time, where rows are sorted by something else
};

// The turn goes before the row's block ids. The result points into `buffer`.
inline Row with_turn(Row row, const Turn& turn, std::string& buffer) {
  buffer.resize(sizeof turn);
  std::memcpy(buffer.data(), &turn, sizeof turn);
  row.blocks = buffer += row.blocks;
  return row;
}

inline Turn take_turn(Row& row) {
  Turn turn;
  std::memcpy(&turn, row.blocks.data(), sizeof turn);
  row.blocks.remove_prefix(sizeof turn);
  return turn;
}

}  // namespace racktwin::trace
