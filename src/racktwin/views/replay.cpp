#include "racktwin/commands/replay.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/launch.hpp"
#include "racktwin/views/serving.hpp"

namespace racktwin {
namespace {

Json series_json(const TimeSeries& series) {
  Json rows = Json::array();
  const double width = series.width().value();
  for (const TimeSeries::Interval& interval : series.intervals()) {
    rows.push_back({{"start_s", width * static_cast<double>(rows.size())},
                    {"arrivals_per_s", rounded(interval.arrivals / width)},
                    {"completions_per_s", rounded(interval.completions / width)},
                    {"output_tok_s", rounded(interval.output_tokens / width)},
                    {"mean_ttft_ms", interval.completions > 0
                                         ? Json(rounded(interval.ttft / kMillisecond / interval.completions))
                                         : Json()},
                    {"running", rounded(interval.running_time.value() / width)},
                    {"waiting", rounded(interval.waiting_time.value() / width)}});
  }
  return rows;
}

template <typename Value>
void add_sparkline(TextTable& table, const char* name, const TimeSeries& series, Value value_of) {
  std::vector<double> values;
  for (const auto& interval : series.intervals())
    values.push_back(value_of(interval) / series.width().value());
  table.row({name, sparkline(values), "peak " + show(std::ranges::max(values))});
}

std::string sessions_phrase(const TraceSummary& trace) {
  if (trace.sessions == 0) return "";
  return fmt::format(" in {} session{}{}", show_count(trace.sessions), trace.sessions == 1 ? "" : "s",
                     trace.has_starts ? "" : " that all start at once");
}

}  // namespace

Json to_json(const ReplayResult& result) {
  const Measurement& measured = result.measurement;
  Json json = serving_json(result);
  json.update({{"trace_format", result.trace.format},
               {"requests", result.trace.requests + result.trace.skipped_rows()},
               {"completed", std::llround(measured.completed)},
               {"rejected", std::llround(measured.all_rejected())},
               {"skipped", result.trace.skipped_rows()},
               {"outside_window", result.trace.outside_window},
               {"sessions", result.trace.sessions},
               {"has_starts", result.trace.has_starts},
               {"timing", trace_timing_names()[static_cast<std::size_t>(result.trace.timing)]},
               {"losses", result.losses},
               {"input_tokens", result.trace.input_tokens},
               {"output_tokens", result.trace.output_tokens},
               {"prefix_blocks", std::llround(measured.blocks)},
               {"prefix_hit_blocks", std::llround(measured.hit_blocks)},
               {"duration_s", rounded(measured.duration.value())},
               {"backlog", std::llround(measured.backlog)},
               {"most_waiting", std::llround(measured.most_waiting)},
               {"drain_s", rounded(measured.drain.value())},
               {"time_series", series_json(result.series)}});
  add_launch(json, result.imported);
  return json;
}

void print_report(Report& out, const ReplayResult& result) {
  const TraceOptions& options = result.options;
  const Measurement& measured = result.measurement;
  out.format("{}\n{}; {} ({}): {} requests{}, {} tokens in and {} out{}\n\n", bold(describe(result.context)),
             describe(result.deployment), options.path, result.trace.format,
             show_count(result.trace.requests), sessions_phrase(result.trace),
             show_count(result.trace.input_tokens), show_count(result.trace.output_tokens),
             options.speedup == 1 ? "" : fmt::format(", at {}x speed", options.speedup));
  print_objections(out, result);
  print_latencies(out, result);
  out.add("\n");
  print_totals(out, result);
  out.heading(fmt::format("Over the {} of the run", show(measured.duration)));
  TextTable lines("lll");
  add_sparkline(lines, "Arrivals a second", result.series,
                [](const auto& interval) { return interval.arrivals; });
  add_sparkline(lines, "Running", result.series,
                [](const auto& interval) { return interval.running_time.value(); });
  add_sparkline(lines, "Waiting", result.series,
                [](const auto& interval) { return interval.waiting_time.value(); });
  out.add(lines);
  out.format(
      "  {} of {} completed. The last arrival left a backlog of {} waiting, and the run ended {} later.\n",
      show_count(std::llround(measured.completed)), show_count(result.trace.requests), show(measured.backlog),
      show(measured.drain));
  out.list("Not served", result.losses);
  print_faults(out, result);
  print_pools(out, result);
  out.list("Assumptions", result.assumptions);
  print_launch(out, result.imported);
}

}  // namespace racktwin
