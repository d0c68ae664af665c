#include "racktwin/api/replay.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/api/estimate.hpp"
#include "racktwin/api/run_files.hpp"
#include "racktwin/api/timed_faults.hpp"
#include "racktwin/serving/serve.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

class ProgressReport : public Observer {
 public:
  ProgressReport(const std::function<void(double)>& progress, std::int64_t requests)
      : progress_(progress), requests_(requests) {}

  void submitted(const Request& request, Instant /*now*/) override {
    if (request.number % 4096 == 0)
      progress_(static_cast<double>(request.number) / static_cast<double>(requests_));
  }

 private:
  const std::function<void(double)>& progress_;
  std::int64_t requests_;
};

// A short trace spends much of its run on the last long answers, which thins every mean over time.
std::optional<std::string> drain_note(const Measurement& measured) {
  constexpr double kNotableDrain = 0.05;
  const Seconds arriving = measured.duration - measured.drain;
  if (measured.overloaded || measured.drain <= kNotableDrain * measured.duration || arriving < kSecond)
    return std::nullopt;
  return fmt::format(
      "rates, power and cost per token are means over a run of {}, whose last {} have no arrivals; until "
      "then "
      "the trace asks for {} requests and {} output tokens a second, {}x the rates shown",
      show(measured.duration), show(measured.drain), show((measured.completed / arriving).value()),
      show((measured.output_tokens / arriving).value()), show(measured.duration / arriving));
}

ResultJson series_json(const TimeSeries& series) {
  ResultJson rows = ResultJson::array();
  const double width = series.width().value();
  for (const TimeSeries::Interval& interval : series.intervals()) {
    rows.push_back(
        {{"start_s", width * static_cast<double>(rows.size())},
         {"arrivals_per_s", rounded(interval.arrivals / width)},
         {"completions_per_s", rounded(interval.completions / width)},
         {"output_tok_s", rounded(interval.output_tokens / width)},
         {"mean_ttft_ms", interval.completions > 0
                              ? ResultJson(rounded(interval.ttft / kMillisecond / interval.completions))
                              : ResultJson()},
         {"running", rounded(interval.running_time.value() / width)},
         {"waiting", rounded(interval.waiting_time.value() / width)}});
  }
  return rows;
}

}  // namespace

std::vector<std::string> trace_losses(const TraceSummary& trace, const Measurement& measurement,
                                      int max_context) {
  std::vector<std::string> lines;
  lines.reserve(trace.skipped.size());
  for (const SkippedRows& rows : trace.skipped) {
    lines.push_back(
        fmt::format("{} skipped: {} (first at {})", show_count(rows.count), rows.reason, rows.first));
  }
  const auto rejected = [&](Rejection reason) {
    return std::llround(measurement.rejected[static_cast<std::size_t>(reason)]);
  };
  if (const auto count = rejected(Rejection::beyond_context); count > 0) {
    lines.push_back(
        fmt::format("{} rejected: longer than the model's limit of {} tokens, which --max-model-len raises",
                    show_count(count), show_count(max_context)));
  }
  if (const auto count = rejected(Rejection::beyond_cache); count > 0) {
    lines.push_back(
        fmt::format("{} rejected: larger than a rank's whole cache; use a wider worker", show_count(count)));
  }
  if (const auto count = rejected(Rejection::lost); count > 0) {
    lines.push_back(fmt::format("{} lost: faults left them out of retries, or without a worker for too long",
                                show_count(count)));
  }
  return lines;
}

ServingResult trace_result(const ServingSetup& setup, const ResolvedSetup& resolved,
                           const PricedDeployment& priced, Measurement measurement,
                           const TraceSummary& trace) {
  const Lengths longest = measurement.longest;
  ServingResult result = serving_result(setup, resolved, priced, std::move(measurement), longest);
  result.assumptions.insert(result.assumptions.begin(), trace.notes.begin(), trace.notes.end());
  if (const auto note = drain_note(result.measurement))
    result.assumptions.insert(result.assumptions.begin(), *note);
  return result;
}

ReplayResult replay(const ReplayRequest& request) {
  const ResolvedSetup resolved = resolve_for(steady_part(request.setup), request.system, request.deployment);
  const Workload load{.recording = std::make_shared<Recording>(request.trace)};
  const Recording& trace = *load.recording;
  const PricedDeployment priced(resolved.service, request.deployment, typical_lengths(load));
  priced.require_room_for({1, 1});
  TimedFaults faults(request.setup, request.system, request.failure_rates, priced, typical_lengths(load));

  TimeSeries series;
  ProgressReport progress(request.progress, trace.summary().requests);
  std::vector<std::unique_ptr<RunFile>> files;
  for (const std::string& path : {request.requests_csv, request.timeline}) {
    if (is_same_file(path, request.trace.path))
      throw InputError("{} is the trace itself; write to another file", path);
  }
  if (!request.requests_csv.empty()) files.push_back(make_requests_csv(request.requests_csv));
  if (!request.timeline.empty()) files.push_back(make_timeline(request.timeline));
  std::vector<Observer*> observers = {&series, &progress};
  for (const auto& file : files) observers.push_back(file.get());

  Measurement measurement = serve(priced, load, request.setup.targets, faults.added_to(observers));
  for (const auto& file : files) file->finish();
  request.progress(1);
  ReplayResult result{trace_result(request.setup, resolved, priced, std::move(measurement), trace.summary()),
                      trace.summary(), series, resolved.service.model.max_context};
  faults.report_in(result);
  return result;
}

std::string to_json(const ReplayResult& result) {
  const Measurement& measured = result.measurement;
  ResultJson json = serving_json(result);
  json.update({{"trace_format", result.trace.format},
               {"requests", result.trace.requests + result.trace.skipped_rows()},
               {"completed", std::llround(measured.completed)},
               {"rejected", std::llround(measured.all_rejected())},
               {"skipped", result.trace.skipped_rows()},
               {"outside_window", result.trace.outside_window},
               {"losses", result.losses()},
               {"input_tokens", result.trace.input_tokens},
               {"output_tokens", result.trace.output_tokens},
               {"prefix_blocks", std::llround(measured.blocks)},
               {"prefix_hit_blocks", std::llround(measured.hit_blocks)},
               {"duration_s", rounded(measured.duration.value())},
               {"backlog", std::llround(measured.backlog)},
               {"most_waiting", std::llround(measured.most_waiting)},
               {"drain_s", rounded(measured.drain.value())},
               {"time_series", series_json(result.series)}});
  return json_document(json);
}

}  // namespace racktwin
