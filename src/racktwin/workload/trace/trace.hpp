#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/io/date_time.hpp"
#include "racktwin/workload/arrival.hpp"

namespace racktwin {

// When a session's later turns arrive: their pause after the turn before ends, or at their recorded time.
enum class TraceTiming { sessions, recorded };
const std::vector<std::string>& trace_timing_names();

struct TraceOptions {
  std::string path;     // "-" for standard input
  std::string columns;  // time=ts,input=prompt_len,output=gen_len,blocks=hash_ids, or any of these
  std::optional<Seconds> time_unit;
  std::optional<int> block_size;
  std::optional<DateOrder> date_order;
  double speedup = 1;
  // Keeps the requests in [from, until), counted from the trace's first request before any speedup.
  Seconds from;
  std::optional<Seconds> until;
  // Draws arrival times, or sessions' starts, in place of any that the file has. Gaps are gamma-distributed
  // with shape `burstiness`, as in vLLM's benchmark: 1 is Poisson, and less is burstier.
  std::optional<PerSecond> request_rate;
  double burstiness = 1;
  std::uint64_t seed = 0;
  // Spreads requests that share a tick of a coarse clock evenly over that tick.
  bool spread = false;
  // By default `sessions` where the file has pauses, or turns without times.
  std::optional<TraceTiming> timing;
  // One image, for columns that count them or their tokens. Nothing, where the model reads none.
  Visual image;
  Visual added;  // to each request
  // Rows beyond this go to a temporary file.
  Bytes sort_memory = 16 * kMebibyte;
};

// s, ms, us, ns, min, h or d, or the word in full.
Seconds parse_time_unit(std::string_view text);

struct SkippedRows {
  std::string reason;  // "output length is zero"
  std::int64_t count = 0;
  std::string first;  // "file:line"
};

// rows = requests + skipped_rows() + outside_window. A row of totals counts once for each of its requests.
struct TraceSummary {
  std::string format;  // a published one, such as Mooncake; else table or JSON
  std::int64_t rows = 0;
  std::vector<SkippedRows> skipped;
  std::int64_t outside_window = 0;
  // Of the arrivals given out.
  std::int64_t requests = 0;
  std::int64_t input_tokens = 0;
  std::int64_t output_tokens = 0;
  Visual visual;                   // whose tokens are among the input
  Seconds duration;                // first to last, before any speedup
  std::vector<std::string> notes;  // what was assumed
  std::int64_t sessions = 0;       // sub-agents included
  bool has_starts = true;          // false where each session's times count from its own start
  TraceTiming timing = TraceTiming::recorded;

  std::int64_t skipped_rows() const;
};

// A trace's requests in order of time, or session by session, the first at 0. The constructor reads and sorts
// the whole file in bounded memory, so every InputError about its contents comes before the first arrival.
class TraceReader : public ArrivalStream {
 public:
  explicit TraceReader(const TraceOptions& options);
  ~TraceReader() override;

  std::optional<Arrival> next() override;
  // Starts again from the first request, without reading the file again.
  void rewind();
  // Of the whole trace, however much of it has been taken.
  const TraceSummary& summary() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace racktwin
