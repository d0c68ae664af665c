#pragma once

#include <optional>
#include <span>
#include <vector>

#include "racktwin/workload/fit/observed.hpp"

namespace racktwin {

// Of requests, over a trace's span.
struct ArrivalRates {
  Seconds span;
  PerSecond mean;
  // The busiest hour of the trace's own clock, or all of a shorter trace.
  Seconds busiest_from, busiest_span;
  PerSecond busiest;
  // That of the five minutes in which its mean request arrives, or of the ten seconds if it surges. More
  // arrive when it is busy.
  PerSecond met;
  bool surges = false;
  double burstiness = 1;  // of the sessions' starts in it, as draw_gap() takes it
  Seconds width;          // of each interval of the series
  std::vector<double> per_second;
};

// Nothing if all arrive at once.
std::optional<ArrivalRates> rates_of(std::span<const ObservedRequest> requests,
                                     std::span<const Seconds> starts, double speedup);

}  // namespace racktwin
