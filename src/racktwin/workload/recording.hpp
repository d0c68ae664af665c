#pragma once

#include <memory>
#include <span>
#include <vector>

#include "racktwin/workload/trace/trace.hpp"

namespace racktwin {

// A trace's requests, to be played as often as wanted.
class Recording {
 public:
  explicit Recording(const TraceOptions& options) : reader_(options) {}
  const TraceSummary& summary() const { return reader_.summary(); }

  // Until this is called memory is bounded, and only one stream may play at a time.
  void hold_in_memory();
  std::span<const Arrival> held() const { return held_; }
  std::unique_ptr<ArrivalStream> play() const;

 private:
  class Stream;

  mutable TraceReader reader_;
  std::vector<Arrival> held_;
};

}  // namespace racktwin
