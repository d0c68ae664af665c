#pragma once

#include <string_view>

namespace racktwin {

// Hears how far a piece of work is, from any thread. `done` is in [0, 1], and 1 ends it. Under an empty
// label, another program shows its own progress.
using ProgressSink = void (*)(std::string_view label, double done);

// For the whole process, before any work starts. Without a sink, progress goes unheard.
void set_progress_sink(ProgressSink sink);
void report_progress(std::string_view label, double done);

}  // namespace racktwin
