#include "racktwin/workload/workload.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/recording.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {

Workload Workload::times(double factor) const {
  Workload load = *this;
  if (rate) *load.rate *= factor;
  if (concurrency)
    load.concurrency = static_cast<int>(std::min<double>(std::ceil(*concurrency * factor), kMostRequests));
  load.pace *= factor;
  return load;
}

Workload Workload::within(int max_context) const {
  // Of a context that is too short, the answer keeps at least this share.
  constexpr int kAnswerShare = 4;
  Workload load = *this;
  if (const int room = max_context - visual.whole_tokens();
      is_cut_to_context && input.most + output.most > room) {
    if (output.tail)
      load.output.most =
          std::clamp(std::max(room - input.most, room / kAnswerShare), output.least, output.most);
    if (input.tail) load.input.most = std::clamp(room - load.output.most, input.least, input.most);
  }
  if (sessions && sessions->trace() && sessions->longest().input + sessions->longest().output > max_context)
    load.sessions = std::make_shared<Sessions>(sessions->trace(), max_context);
  if (has_turns() && !sessions && input.most > 0 && output.most > 0)
    load.sessions = std::make_shared<Sessions>(load, max_context);
  return load;
}

const Recording* Workload::trace() const {
  return sessions ? sessions->trace().get() : recording.get();
}

double Workload::mean_turns() const {
  return sessions ? sessions->means().turns : 1;
}

Seconds Workload::mean_pause() const {
  return sessions ? sessions->means().pause : Seconds();
}

Visual Workload::mean_visual() const {
  if (trace() == nullptr) return visual;
  return trace()->summary().visual * (1 / static_cast<double>(trace()->summary().requests));
}

Lengths longest_lengths(const Workload& load) {
  return load.sessions ? load.sessions->longest()
                       : Lengths{load.input.most + load.visual.whole_tokens(), load.output.most};
}

Lengths typical_lengths(const Workload& load) {
  if (load.sessions) return load.sessions->means().lengths;
  if (!load.recording) return {load.input.mean() + load.visual.whole_tokens(), load.output.mean()};
  const TraceSummary& trace = load.recording->summary();
  const std::int64_t requests = std::max<std::int64_t>(1, trace.requests);
  return {static_cast<int>(divide_up(trace.input_tokens, requests)),
          static_cast<int>(divide_up(trace.output_tokens, requests))};
}

}  // namespace racktwin
