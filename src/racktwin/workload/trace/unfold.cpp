#include "racktwin/workload/trace/unfold.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/workload/trace/playback.hpp"

namespace racktwin::trace {
namespace {

// 0 if all rows have one time.
std::int64_t least_gap(const TimedRows& timed) {
  std::int64_t least = 0;
  RecordedTimes times(timed);
  for (std::int64_t previous = 0; times.next() != nullptr; previous = times.micros()) {
    const std::int64_t gap = times.micros() - previous;
    if (gap > 0 && (least == 0 || gap < least)) least = gap;
  }
  return least;
}

// All times are in microseconds.
class Unfolder {
 public:
  Unfolder(const TimedRows& timed, SessionIndex& index, const Unfolding& meaning, const TraceOptions& options)
      : timed_(timed),
        index_(index),
        meaning_(meaning),
        random_(options.seed, "trace totals"),
        sessions_(index.size()) {
    if (options.request_rate) starts_.emplace(options);
    if (meaning.has_totals && !starts_) usual_period_ = static_cast<double>(least_gap(timed));
  }

  void place(Row& row, Turn& turn, double recorded) {
    row.time = recorded;
    const int cached = std::max(turn.cache_read, 0) + turn.cache_written;
    row.input = meaning_.input_lacks_cached ? row.input + cached : std::max(row.input, cached);
    row.input = std::max(1, row.input + turn.visual.whole_tokens());
    if (turn.session != Turn::kUnknown) {
      follow_session(row, turn);
    } else if (starts_) {
      row.time = static_cast<double>(starts_->next());
    } else if (meaning_.has_totals) {
      row.time += offset_in_period(turn, recorded);
    }
    if (row.input > meaning_.longest_prompt) {
      throw InputError("a prompt has over {} tokens with its history; mend the rows' lengths or sessions",
                       show_count(meaning_.longest_prompt));
    }
  }

 private:
  struct Last {
    double time = 0;
    double latency = 0;
    std::optional<double> shift;  // from recorded times to drawn ones, for its whole family
    int tokens = 0;
  };

  static double checked(double micros) {
    if (micros * kMicrosecond <= kLongestTrace) return micros;
    throw InputError("pauses or periods add up to over ten years; mend the stray one, or give --time-unit");
  }

  // Given their number, Poisson arrivals are uniform. The first marks the start, from which --from counts.
  double offset_in_period(const Turn& turn, double recorded) {
    const double period = turn.period > 0 ? turn.period * timed_.micros_per_unit : usual_period_;
    if (period == 0)
      throw InputError(
          "the totals do not show how long a time they cover; add end_time, or give --request-rate");
    return std::exchange(last_period_, recorded) == recorded ? checked(period) * random_.uniform() : 0;
  }

  void follow_session(Row& row, Turn& turn) {
    turn.session = index_.whole_of(turn.session);
    turn.family = index_.whole_of(turn.family);
    Last& last = sessions_[turn.session];
    turn.continues = last.tokens > 0;
    if (turn.continues) {
      const double end = last.time + last.latency;
      turn.pause = checked(turn.pause == Turn::kUnknown ? std::max(row.time - end, 0.0)
                                                        : turn.pause * (meaning_.pause_unit / kMicrosecond));
      row.time = turn.has_time ? std::max(row.time, last.time) : checked(end + turn.pause);
      if (turn.adds_to_history) row.input += last.tokens;
    }
    last.time = row.time;
    last.latency = turn.latency * (meaning_.latency_unit / kMicrosecond);
    last.tokens = row.input + row.output;
    if (!starts_) return;
    std::optional<double>& shift = sessions_[turn.family].shift;
    if (!shift) shift = static_cast<double>(starts_->next()) - row.time;
    row.time = std::max(row.time + *shift, 0.0);
  }

  const TimedRows& timed_;
  SessionIndex& index_;
  const Unfolding& meaning_;
  Random random_;
  std::optional<DrawnTimes> starts_;
  std::vector<Last> sessions_;
  double usual_period_ = 0;
  double last_period_ = -1;
};

}  // namespace

TimedRows unfold(const TimedRows& timed, SessionIndex& index, const Unfolding& meaning,
                 const TraceOptions& options) {
  TimedRows unfolded{SortedRows(options.sort_memory)};
  Unfolder unfolder(timed, index, meaning, options);
  std::string buffer;
  RecordedTimes times(timed);
  while (const Row* const recorded = times.next()) {
    Row row = *recorded;
    Turn turn = take_turn(row);
    unfolder.place(row, turn, static_cast<double>(times.micros()));
    unfolded.rows.add(with_turn(row, turn, buffer));
  }
  unfolded.rows.finish();
  return unfolded;
}

}  // namespace racktwin::trace
