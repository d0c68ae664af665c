#pragma once

#include <vector>

#include "racktwin/serving/observer.hpp"

namespace racktwin {

// A run in equal intervals. Whenever they would grow too many, neighbours are joined, so memory stays
// constant.
class TimeSeries : public Observer {
 public:
  struct Interval {
    double arrivals = 0;
    double completions = 0;
    double output_tokens = 0;  // of those completions
    Seconds ttft;              // summed over them
    Seconds running_time;
    Seconds waiting_time;
  };

  void time_passed(Instant from, Instant until, Population population) override;
  void submitted(const Request& request, Instant now) override;
  void completed(const Request& request, Instant now) override;

  Seconds width() const { return width_; }
  const std::vector<Interval>& intervals() const { return intervals_; }

 private:
  std::size_t index_at(Instant time);

  Seconds width_ = kSecond / 8;
  std::vector<Interval> intervals_;
};

}  // namespace racktwin
