#pragma once

#include "racktwin/workload/trace/timeline.hpp"
#include "racktwin/workload/trace/trace.hpp"

namespace racktwin::trace {

struct LoadedTrace {
  TimedRows timed;
  int block_tokens = 0;
  TraceSummary summary;  // all but what depends on the window
  // Each row has a Turn, and has its drawn time if any.
  bool has_turns = false;
  int session_numbers = 0;  // those in the turns are below this
};

// Reads the whole file. Throws if no row can be used.
LoadedTrace load_trace(const TraceOptions& options);

}  // namespace racktwin::trace
