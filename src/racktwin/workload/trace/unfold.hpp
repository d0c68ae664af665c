#pragma once

#include "racktwin/workload/trace/session_index.hpp"
#include "racktwin/workload/trace/timeline.hpp"

namespace racktwin::trace {

// What the whole file shows its turns to mean.
struct Unfolding {
  Seconds pause_unit;  // zero where the column is not used
  Seconds latency_unit;
  bool input_lacks_cached = false;
  bool has_totals = false;
  int longest_prompt = kLongestLength;
};

// Gives every row, each with its Turn, its whole prompt, its pause and its time: recorded, the least that its
// pause allows, somewhere in the period of its totals, or drawn.
TimedRows unfold(const TimedRows& timed, SessionIndex& index, const Unfolding& meaning,
                 const TraceOptions& options);

}  // namespace racktwin::trace
