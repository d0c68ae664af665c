#include "racktwin/workload/workload.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

int capped(double tokens) {
  return static_cast<int>(std::min(tokens, 2.0 * kLongestSequence));
}

}  // namespace

Workload Workload::times(double factor) const {
  Workload load = *this;
  if (rate) *load.rate *= factor;
  if (concurrency)
    load.concurrency = static_cast<int>(std::min<double>(std::ceil(*concurrency * factor), kMostRequests));
  load.pace *= factor;
  return load;
}

int Workload::longest_input() const {
  return capped(input.most + (turns.count - 1.0) * (turns.added.most + output.most));
}

int Workload::mean_input() const {
  return capped(input.mean() + (turns.count - 1.0) / 2 * (turns.added.mean() + output.mean()));
}

Lengths typical_lengths(const Workload& load) {
  if (!load.recording) return {load.mean_input(), load.output.mean()};
  const TraceSummary& trace = load.recording->summary();
  const std::int64_t requests = std::max<std::int64_t>(1, trace.requests);
  return {static_cast<int>(divide_up(trace.input_tokens, requests)),
          static_cast<int>(divide_up(trace.output_tokens, requests))};
}

}  // namespace racktwin
