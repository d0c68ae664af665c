// Traces, curves, lengths, weather, and the tables of `--table`.
#include <algorithm>

#include "harness.hpp"
#include "racktwin/commands/workload.hpp"
#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/facility/heat_plant.hpp"
#include "racktwin/questions/serving_rows.hpp"
#include "racktwin/questions/training_run.hpp"
#include "racktwin/workload/curve.hpp"
#include "racktwin/workload/trace/trace.hpp"
#include "racktwin/workload/workload_file.hpp"

namespace racktwin::fuzz {
namespace {

auto trace_with(const TraceOptions& settings) {
  return [settings](const std::string& text) {
    TraceOptions options = settings;
    options.path = file_with(text);
    TraceReader trace(options);
    const TraceSummary& summary = trace.summary();
    require(summary.rows == summary.requests + summary.skipped_rows() + summary.outside_window,
            "every row is accounted for");
    Seconds last;
    std::optional<int> last_session;
    std::int64_t sessions = 0;
    while (const auto arrival = trace.next()) {
      require(arrival->input > 0 && arrival->output > 0, "lengths are positive");
      require(arrival->reused.value_or(0) <= arrival->input, "no more is reused than sent");
      require(std::ranges::is_sorted(arrival->block_ends), "blocks are in order");
      sessions += arrival->session == sessions;
      require(arrival->session.value_or(-1) < sessions, "sessions are numbered in order");
      if (arrival->pause) {
        require(*arrival->pause >= Seconds() && last_session && arrival->session == last_session,
                "a turn follows its own");
      } else {
        require(arrival->time >= last, "arrivals are in order");
        last = arrival->time;
      }
      last_session = arrival->session;
    }
    require(sessions == summary.sessions, "every session is counted");
  };
}

void fitted_trace(const std::string& text) {
  const Workload fitted = describe_workload({.trace = {.path = file_with(text)}}).fitted;
  try {
    load_workload(file_with(workload_text(fitted), "fitted.toml"));
  } catch (const InputError&) {
    require(false, "a fitted workload reads back");
  }
}

void column_of_lengths(const std::string& text) {
  const LengthRange lengths = parse_length_range(file_with(text, "lengths.csv") + ":tokens");
  require(lengths.least <= lengths.mean() && lengths.mean() <= lengths.most, "a mean lies within its range");
}

void collective_table(const std::string& text) {
  static const System system = load_system("gb200-nvl72");
  TableReader table(file_with(text), collective_columns());
  while (table.next()) {
    const std::string line = csv_line(table.cells());
    require(!line.starts_with('=') && !line.starts_with('@'), "no formula is written");
    measured_time(table, read_collective_row(table, system));
  }
}

// The readers keep what they have loaded, which spares most runs the parsing of a system and a model.
template <typename Reader>
auto table_of_runs(const Reader& fresh) {
  return [fresh, reader = fresh, uses = 0](const std::string& text) mutable {
    constexpr int kUsesBeforeForgetting = 1000;
    if (names_outside_path(text)) return;
    if (++uses % kUsesBeforeForgetting == 0) reader = fresh;
    TableReader table(file_with(text), Reader::columns());
    while (table.next()) {
      reader.read(table);
    }
  };
}

}  // namespace

Parsers parsers() {
  return {
      {"trace", trace_with({})},
      {"trace-spilled", trace_with({.spread = true, .sort_memory = Bytes(256)})},
      {"trace-drawn", trace_with({.block_size = 512, .until = Seconds(10), .request_rate = PerSecond(1)})},
      {"trace-sessions",
       trace_with({.time_unit = kSecond, .from = kSecond, .timing = TraceTiming::sessions})},
      {"trace-fitted", fitted_trace},
      {"lengths", column_of_lengths},
      {"weather", [](const std::string& text) { read_weather(file_with(text), 0.5); }},
      {"curve",
       [](const std::string& text) {
         require(read_curve(file_with(text), "").mean(kHour, kHour) >= 0, "no rate is negative");
       }},
      {"collectives", collective_table},
      {"serving", table_of_runs(ServingRowReader("gb200-nvl72", "trtllm"))},
      {"training", table_of_runs(TrainingRunReader("gb200-nvl72"))},
  };
}

}  // namespace racktwin::fuzz
