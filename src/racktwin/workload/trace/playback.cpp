#include "racktwin/workload/trace/playback.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/workload/distribution.hpp"

namespace racktwin::trace {

RecordedTimes::RecordedTimes(const TimedRows& timed)
    : cursor_(timed.rows), micros_per_unit_(timed.micros_per_unit), skips_zeros_(timed.missing_zeros > 0) {}

const Row* RecordedTimes::next() {
  const Row* row = cursor_.next();
  while (skips_zeros_ && row != nullptr && row->time == 0) row = cursor_.next();
  if (row == nullptr) return nullptr;
  const std::int64_t micros = std::llround(row->time * micros_per_unit_);
  if (!origin_) origin_ = micros;
  micros_ = micros - *origin_;
  return row;
}

std::int64_t find_tick(const TimedRows& timed) {
  constexpr std::size_t kMostGaps = 100'000;
  std::map<std::int64_t, std::int64_t> counts;
  bool has_ties = false;
  RecordedTimes times(timed);
  times.next();
  for (std::int64_t previous = 0; times.next() != nullptr; previous = times.micros()) {
    const std::int64_t gap = times.micros() - previous;
    has_ties |= gap == 0;
    if (gap > 0 && (counts.size() < kMostGaps || counts.contains(gap))) ++counts[gap];
  }
  if (!has_ties || counts.empty()) return 0;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

// Logs count whole seconds or minutes, and Mooncake's every third second.
std::int64_t find_coarse_tick(const TimedRows& timed) {
  constexpr std::int64_t kShortest = 990'000, kLongest = 5'000'000, kMinute = 60'000'000;
  constexpr std::int64_t kFewestTicks = 100;
  std::int64_t ties = 0, gaps = 0;
  RecordedTimes times(timed);
  times.next();
  for (std::int64_t previous = 0; times.next() != nullptr; previous = times.micros()) {
    const std::int64_t gap = times.micros() - previous;
    if (gap > 0 && gap < kShortest) return 0;
    ++(gap == 0 ? ties : gaps);
  }
  const std::int64_t tick = gaps >= kFewestTicks && ties > gaps ? find_tick(timed) : 0;
  return tick <= kLongest || tick == kMinute ? tick : 0;
}

DrawnTimes::DrawnTimes(const TraceOptions& options)
    : rate_(*options.request_rate),
      burstiness_(options.burstiness),
      random_(options.seed, "trace arrivals") {}

std::int64_t DrawnTimes::next() {
  constexpr Seconds kLatest{1e12};  // keeps microseconds within 64 bits
  if (time_ > kLatest) throw InputError("--request-rate is too low for this many requests; raise it");
  const Seconds gap = draw_gap(random_, rate_, burstiness_);
  return std::llround(std::exchange(time_, time_ + gap) / kMicrosecond);
}

Playback::Playback(const TimedRows& timed, const TraceOptions& options, std::int64_t tick)
    : recorded_(timed), tick_(tick), last_tick_(options.spread ? tick : 0) {
  if (options.request_rate) drawn_.emplace(options);
  if (tick > 0) scout_has_row_ = scout_.emplace(timed).next() != nullptr;
}

const Row* Playback::next() {
  const Row* const row = recorded_.next();
  if (row != nullptr) micros_ = drawn_ ? drawn_->next() : tick_ > 0 ? spread_time() : recorded_.micros();
  return row;
}

std::int64_t Playback::spread_time() {
  if (group_taken_ == group_size_) {
    group_start_ = recorded_.micros();
    group_taken_ = group_size_ = 0;
    for (; scout_has_row_ && scout_->micros() == group_start_; ++group_size_) {
      scout_has_row_ = scout_->next() != nullptr;
    }
    group_width_ = scout_has_row_ ? std::min(tick_, scout_->micros() - group_start_) : last_tick_;
  }
  const double share = static_cast<double>(group_taken_++) / static_cast<double>(group_size_);
  return group_start_ + std::llround(share * static_cast<double>(group_width_));
}

}  // namespace racktwin::trace
