#pragma once

#include <cstdint>

#include "racktwin/workload/trace/columns.hpp"
#include "racktwin/workload/trace/unfold.hpp"

namespace racktwin::trace {

// What a file's usable rows held.
struct TurnsSeen {
  bool sessions = false;
  bool pauses = false;
  bool latencies = false;
  bool untimed_turns = false;
  bool additions = false;
  bool all_start_at_zero = false;
  std::int64_t rows_with_cached = 0;
  std::int64_t rows_with_more_cached = 0;  // than input

  // Of a session.
  void add(const Turn& turn);
};

// Settles what the columns mean, and puts the timing and what was assumed in `summary`.
Unfolding interpret(const TurnsSeen& seen, const Columns& columns, const TraceOptions& options,
                    TraceSummary& summary);

}  // namespace racktwin::trace
