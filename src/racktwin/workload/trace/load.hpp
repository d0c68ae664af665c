#pragma once

#include "racktwin/workload/trace/timeline.hpp"
#include "racktwin/workload/trace/trace.hpp"

namespace racktwin::trace {

struct LoadedTrace {
  TimedRows timed;
  int block_tokens = 0;
  TraceSummary summary;  // its format, rows, skipped rows and notes
};

// Reads the whole file. Throws if no row can be used.
LoadedTrace load_trace(const TraceOptions& options);

}  // namespace racktwin::trace
