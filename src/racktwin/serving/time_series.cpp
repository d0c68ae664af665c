#include "racktwin/serving/time_series.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kMostIntervals = 120;

TimeSeries::Interval joined(const TimeSeries::Interval& a, const TimeSeries::Interval& b) {
  return {a.arrivals + b.arrivals, a.completions + b.completions,   a.output_tokens + b.output_tokens,
          a.ttft + b.ttft,         a.running_time + b.running_time, a.waiting_time + b.waiting_time};
}

}  // namespace

std::size_t TimeSeries::index_at(Instant time) {
  while (time - Instant() >= width_ * kMostIntervals) {
    intervals_.resize(kMostIntervals);
    for (std::size_t at = 0; at < kMostIntervals / 2; ++at)
      intervals_[at] = joined(intervals_[2 * at], intervals_[2 * at + 1]);
    intervals_.resize(kMostIntervals / 2);
    width_ *= 2;
  }
  const auto index = static_cast<std::size_t>((time - Instant()) / width_);
  if (index >= intervals_.size()) intervals_.resize(index + 1);
  return index;
}

void TimeSeries::time_passed(Instant from, Instant until, Population population) {
  const std::size_t last = index_at(until);
  for (std::size_t at = index_at(from); at <= last; ++at) {
    const auto place = static_cast<double>(at);
    const Seconds overlap =
        std::min(until - Instant(), width_ * (place + 1)) - std::max(from - Instant(), width_ * place);
    intervals_[at].running_time += overlap * population.running;
    intervals_[at].waiting_time += overlap * population.waiting;
  }
}

void TimeSeries::submitted(const Request& /*request*/, Instant now) {
  const std::size_t at = index_at(now);
  ++intervals_[at].arrivals;
}

void TimeSeries::completed(const Request& request, Instant now) {
  const std::size_t at = index_at(now);
  ++intervals_[at].completions;
  intervals_[at].output_tokens += request.arrival.output;
  intervals_[at].ttft += request.first_token - request.sent;
}

}  // namespace racktwin
