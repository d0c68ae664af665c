#include <algorithm>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/fault_report.hpp"
#include "cli/serving_flags.hpp"
#include "cli/serving_report.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/replay.hpp"

namespace racktwin::cli {
namespace {

template <typename Value>
void add_sparkline(TextTable& table, const char* name, const TimeSeries& series, Value value_of) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::size_t kWidest = 60;
  const auto& intervals = series.intervals();
  const std::size_t joined = divide_up(intervals.size(), kWidest);
  std::vector<double> values(divide_up(intervals.size(), joined));
  for (std::size_t at = 0; at < intervals.size(); ++at) {
    values[at / joined] = std::max(values[at / joined], value_of(intervals[at]) / series.width().value());
  }
  const double peak = std::ranges::max(values);
  std::string bars;
  for (const double value : values)
    bars += kBars[peak > 0 ? std::lround(value / peak * (kBars.size() - 1)) : 0];
  table.row({name, bars, "peak " + show(peak)});
}

void print_report(const ReplayResult& result, const TraceOptions& options) {
  const Measurement& measured = result.measurement;
  print(fmt::format("{}\n{}; {} ({}): {} requests, {} tokens in and {} out{}\n\n",
                    bold(describe(result.context)), describe(result.deployment), options.path,
                    result.trace.format, show_count(result.trace.requests),
                    show_count(result.trace.input_tokens), show_count(result.trace.output_tokens),
                    options.speedup == 1 ? "" : fmt::format(", at {}x speed", options.speedup)));
  print_latencies(result);
  print("\n");
  print_totals(result);
  print_heading(fmt::format("Over the {} of the run", show(measured.duration)));
  TextTable lines("lll");
  add_sparkline(lines, "Arrivals a second", result.series,
                [](const auto& interval) { return interval.arrivals; });
  add_sparkline(lines, "Running", result.series,
                [](const auto& interval) { return interval.running_time.value(); });
  add_sparkline(lines, "Waiting", result.series,
                [](const auto& interval) { return interval.waiting_time.value(); });
  print(lines.text());
  print(fmt::format(
      "  {} completed. The last arrival left a backlog of {} waiting, and all were done {} later.\n",
      show(measured.completed), show(measured.backlog), show(measured.drain)));
  print_list("Not served", result.losses());
  print_faults(result);
  print_pools(result);
  print_list("Assumptions", result.assumptions);
}

class ReplayCommand : public Command {
 public:
  void declare(Flags& flags) override {
    declare_model(flags, request_.setup.model);
    flags
        .text("TRACE", "", "CSV, TSV or JSON Lines, plain or gzipped; - for standard input",
              request_.trace.path)
        .required = true;
    deployment_.declare(flags);
    flags.group("Trace");
    declare_trace(flags, request_.trace);
    flags.add(
        "--request-rate", "RATE", "Draw arrival times at this rate, for a file that has none",
        [&](const std::string& value) { request_.trace.request_rate = parse_positive<PerSecond>(value); });
    flags.text("--requests-csv", "FILE", "Write a row for each request", request_.requests_csv);
    flags.text("--timeline", "FILE", "Write each worker's steps, for ui.perfetto.dev", request_.timeline);
    declare_targets(flags, request_.setup.targets);
    flags.group("Machine");
    declare_system(flags, request_.system);
    declare_machine(flags, request_.setup);
    declare_failure_rates(flags, request_.failure_rates);
    engine_.declare(flags, request_.setup);
  }

  Exit run(const Common& common) override {
    request_.deployment = deployment_.deployment(engine_.limits());
    request_.trace.seed = common.seed;
    request_.progress = [](double done) { show_progress("Replaying", done); };
    const ReplayResult result = replay(request_);
    common.deliver(result, [&] { print_report(result, request_.trace); });
    if (common.wants_json()) {
      for (const std::string& loss : result.losses()) warn(loss);
    }
    return verdict(result);
  }

 private:
  ReplayRequest request_;
  DeploymentFlags deployment_;
  EngineFlags engine_;
};

}  // namespace

const CommandEntry kReplayCommand = {"replay", "Run a trace of real requests against a deployment",
                                     "racktwin replay llama-3.1-70b examples/trace.csv --workers 2xtp2",
                                     make_command<ReplayCommand>};

}  // namespace racktwin::cli
