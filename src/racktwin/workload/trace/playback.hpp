#pragma once

#include <cstdint>
#include <optional>

#include "racktwin/core/random.hpp"
#include "racktwin/workload/trace/timeline.hpp"

namespace racktwin::trace {

// One pass over the rows with their recorded times, in whole microseconds from the first.
class RecordedTimes {
 public:
  explicit RecordedTimes(const TimedRows& timed);

  const Row* next();
  std::int64_t micros() const { return micros_; }

 private:
  SortedRows::Cursor cursor_;
  double micros_per_unit_;
  bool skips_zeros_;
  std::optional<std::int64_t> origin_;
  std::int64_t micros_ = 0;
};

// The tick of the clock that stamped the rows, in microseconds: the commonest gap between distinct times.
// 0 if no rows share a time, or all do.
std::int64_t find_tick(const TimedRows& timed);
// The same, but 0 unless requests share their times because the clock is coarse, and not as a few bursts do.
std::int64_t find_coarse_tick(const TimedRows& timed);

// Times in whole microseconds from 0, with the gaps that --request-rate and --burstiness ask for.
class DrawnTimes {
 public:
  explicit DrawnTimes(const TraceOptions& options);
  std::int64_t next();

 private:
  PerSecond rate_;
  double burstiness_;
  Random random_;
  Seconds time_;
};

// One pass over the rows with the times at which they arrive: recorded, spread over `tick`, or drawn.
class Playback {
 public:
  Playback(const TimedRows& timed, const TraceOptions& options, std::int64_t tick);

  const Row* next();
  std::int64_t micros() const { return micros_; }

 private:
  std::int64_t spread_time();

  RecordedTimes recorded_;
  std::int64_t micros_ = 0;
  std::optional<DrawnTimes> drawn_;

  // A second pass runs ahead to count the rows of a tick, so that none are held in memory.
  std::int64_t tick_;
  std::int64_t last_tick_;  // unless --spread asks, no request moves past the trace's end
  std::optional<RecordedTimes> scout_;
  bool scout_has_row_ = false;
  std::int64_t group_start_ = 0;
  std::int64_t group_width_ = 0;
  std::int64_t group_size_ = 0;
  std::int64_t group_taken_ = 0;
};

}  // namespace racktwin::trace
