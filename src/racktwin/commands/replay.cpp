#include "racktwin/commands/replay.hpp"

#include "racktwin/core/progress.hpp"
#include "racktwin/questions/run_files.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

class ProgressReport : public Observer {
 public:
  explicit ProgressReport(std::int64_t requests) : requests_(static_cast<double>(requests)) {}
  void submitted(const Request& request, Instant /*now*/) override {
    if (request.number % 4096 == 0)
      report_progress("Replaying", static_cast<double>(request.number) / requests_);
  }

 private:
  double requests_;
};

}  // namespace

void declare(Schema& schema, ReplayRequest& request) {
  schema.about("Run a trace of real requests against a deployment",
               "racktwin replay llama-3.1-70b examples/trace.csv --workers 2xtp2");
  declare_model(schema, request.setup.model, {"--launch"});
  schema
      .text("TRACE", "", "CSV, TSV or JSON Lines, plain or gzipped; - for standard input",
            request.load.trace.path)
      .required({"--launch"});
  // Beside a launch, a lone argument is the trace.
  schema.then([&] {
    if (!request.launch.sources.empty() && !schema.was_given("TRACE"))
      std::swap(request.setup.model.model, request.load.trace.path);
    if (request.load.trace.path.empty()) throw InputError("TRACE is missing; name a file of requests");
  });
  request.setup.deployment.declare_pools(schema);
  declare_launch(schema, request.launch, request.setup);
  schema.group("Trace");
  declare_trace(schema, request.load.trace);
  schema.add("--request-rate", "RATE", "Draw arrival times, or sessions' starts, at this rate",
             request.load.rate, parse_positive<PerSecond>);
  declare_media(schema, request.load.media);
  schema.seed(request.load.seed);
  schema.text("--requests-csv", "FILE", "Write a row for each request", request.requests_csv);
  schema.text("--timeline", "FILE", "Write each worker's steps, for ui.perfetto.dev", request.timeline);
  declare_serving(schema, request.setup);
}

ReplayResult replay(const ReplayRequest& request) {
  // A mistake in the setup is found before a long trace is read.
  Loader loader;
  std::optional<ImportResult> imported = request.launch.imported;
  ReplayRequest asked = request;
  asked.launch = {};
  if (imported) {
    asked.setup = as_launched(asked.setup, {}, loader, RunClock::always);
    imported->argv = arguments_of({"replay"}, asked, declare);
  }
  ServingQuestion question = resolve(asked.setup, {}, loader, RunClock::always);
  if (request.load.trace.path.empty()) throw InputError("TRACE: the name is empty; name a file");
  const Workload load = resolve_load(request.load, loader.model(request.setup.model.model));
  if (same_name(asked.setup.model.precision, "fastest"))
    question = resolve(with_fastest_precision(asked.setup, load, loader, RunClock::always), {}, loader,
                       RunClock::always);
  question.load = load;
  const TraceSummary& trace = question.load.recording->summary();

  for (const std::string& path : {request.requests_csv, request.timeline}) {
    if (is_same_file(path, request.load.trace.path))
      throw InputError("{} is the trace itself; write to another file", path);
  }
  std::vector<std::unique_ptr<RunFile>> files;
  if (!request.requests_csv.empty()) files.push_back(make_requests_csv(request.requests_csv));
  if (!request.timeline.empty()) files.push_back(make_timeline(request.timeline));
  TimeSeries series;
  ProgressReport progress(trace.requests);
  std::vector<Observer*> observers = {&series, &progress};
  for (const auto& file : files) observers.push_back(file.get());

  ServingResult result = simulate_question(question, request.load, observers);
  for (const auto& file : files) file->finish();
  report_progress("Replaying", 1);
  return {std::move(result), request.load.trace, trace, series, imported};
}

}  // namespace racktwin
