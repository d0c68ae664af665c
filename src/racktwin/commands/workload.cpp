#include "racktwin/commands/workload.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/questions/load_choice.hpp"
#include "racktwin/workload/fit/fit.hpp"
#include "racktwin/workload/fit/percentiles.hpp"
#include "racktwin/workload/recording.hpp"
#include "racktwin/workload/workload_file.hpp"

namespace racktwin {
namespace {

// They are held in memory.
constexpr std::int64_t kMostDescribedRequests = 5'000'000;
constexpr double kMisfit = 0.1;
constexpr int kTenfold = 10;

void check_out(const WorkloadRequest& request) {
  if (request.out.empty()) return;
  if (is_same_file(request.out, request.trace.path))
    throw InputError("--out {} is the trace itself; write to another file", quote(request.out));
  if (!lower_case(request.out).ends_with(".toml"))
    throw InputError("--out {} would not be taken for a workload; end its name in .toml", quote(request.out));
}

std::vector<std::string> misfits_of(const RequestMeans& drawn, const RequestMeans& real) {
  std::vector<std::string> misfits;
  for (const auto& [name, mean] :
       {std::pair("prompt tokens", &RequestMeans::input), std::pair("new tokens", &RequestMeans::fresh),
        std::pair("attention work in prefill", &RequestMeans::pairs),
        std::pair("output tokens", &RequestMeans::output)}) {
    if (std::abs(drawn.*mean - real.*mean) <= kMisfit * real.*mean) continue;
    misfits.push_back(
        fmt::format("a drawn request has {} of the trace's {}; check a plan with `plan --trace`",
                    show_percent(drawn.*mean / real.*mean), name));
  }
  return misfits;
}

std::vector<std::string> fit_assumptions(const WorkloadResult& result) {
  std::vector<std::string> notes = result.trace.notes;
  const bool has_turns = result.fitted.has_turns();
  if (result.are_sessions_inferred)
    notes.emplace_back(
        "a request that reuses an earlier prompt, which few others do, is its session's next turn");
  if (has_turns && result.trace.timing == TraceTiming::recorded)
    notes.emplace_back("a pause is the whole gap between two turns' arrivals");
  if (result.fitted.prefix_tokens > 0)
    notes.push_back(fmt::format("what first prompts share is drawn as one prefix, of {} tokens",
                                show_count(result.fitted.prefix_tokens)));
  if (result.reuse.empty())
    notes.emplace_back(
        "the trace shows no reuse, so the workload has none; block ids or sessions would show it");
  if (result.rates && !result.request.trace.request_rate)
    notes.push_back(
        fmt::format("the load is steady at {} requests a second, which is what the mean request{} meets",
                    show(result.rates->met.value()),
                    result.rates->busiest_span < result.rates->span ? " of the busiest part" : ""));
  if (result.rates && result.rates->surges && !result.request.trace.request_rate)
    notes.emplace_back(
        "the trace comes in surges, and the workload is one that never ends; check a plan with `plan "
        "--trace`");
  return notes;
}

void add_plan_commands(WorkloadResult& result) {
  const Workload& load = result.fitted;
  result.plan_argv = {"plan", "MODEL", "--workload", result.request.out};
  if (!load.has_arrivals()) return;
  result.tenfold_argv = result.plan_argv;
  result.tenfold_argv.emplace_back(load.rate ? "--request-rate" : "--sessions");
  result.tenfold_argv.push_back(load.rate
                                    ? fmt::format("{}/s", to_three_digits(kTenfold * load.rate->value()))
                                    : std::to_string(kTenfold * *load.concurrency));
}

}  // namespace

void declare(Schema& schema, WorkloadRequest& request) {
  schema.about("Describe a trace, and fit a workload that draws more like it",
               "racktwin workload examples/trace.csv --out mine.toml");
  schema
      .text("TRACE", "", "CSV, TSV or JSON Lines, plain or gzipped; - for standard input", request.trace.path)
      .required();
  schema.text("--out", "FILE", "Write the workload, for --workload: percentiles, and no row or id",
              request.out);
  schema.group("Trace");
  declare_trace(schema, request.trace);
  schema.add("--request-rate", "RATE", "Draw arrival times, or sessions' starts, at this rate",
             request.trace.request_rate, parse_positive<PerSecond>);
  schema.seed(request.trace.seed);
}

Outcome WorkloadResult::outcome() const {
  Outcome outcome{.losses = losses};
  outcome.losses.insert(outcome.losses.end(), misfits.begin(), misfits.end());
  return outcome;
}

WorkloadResult describe_workload(const WorkloadRequest& request) {
  const TraceOptions& options = request.trace;
  if (options.path.empty()) throw InputError("TRACE: the name is empty; name a file");
  check_out(request);
  Recording recording(options);
  WorkloadResult result{request, recording.summary()};
  if (result.trace.requests > kMostDescribedRequests) {
    throw InputError(
        "the trace has {} requests, and at most {} are described; choose a part with --from and --until",
        show_count(result.trace.requests), show_count(kMostDescribedRequests));
  }
  recording.hold_in_memory();
  std::vector<ObservedRequest> requests = in_order_of_time(recording.held());
  result.reuse = find_reuse(requests);
  const ObservedSessions observed = sessions_in(requests);
  result.sessions = std::ssize(observed.starts);
  result.are_sessions_inferred = observed.are_inferred;
  result.recorded = profile_of(observed.turns);

  Workload& load = result.fitted = fit_workload(observed.turns);
  const Sessions drawn(load, kLongestSequence);
  result.drawn = profile_of(drawn.turns());
  if (result.trace.has_starts) result.rates = rates_of(requests, observed.starts, options.speedup);
  if (!result.trace.has_starts) {
    load.concurrency = static_cast<int>(load.turns.subagent ? result.sessions : result.trace.sessions);
  } else if (result.rates) {
    // Starts that were drawn have the rate that was asked for, though their sessions outlast them.
    const PerSecond rate = options.request_rate && !observed.are_inferred
                               ? *options.request_rate * options.speedup
                               : result.rates->met / drawn.means().turns;
    load.rate = PerSecond(to_three_digits(rate.value()));
    load.burstiness = options.request_rate ? options.burstiness : result.rates->burstiness;
  }

  for (const SkippedRows& kind : result.trace.skipped)
    result.losses.push_back(
        fmt::format("{} skipped: {} (first at {})", show_count(kind.count), kind.reason, kind.first));
  result.misfits = misfits_of(result.drawn.means, result.recorded.means);
  result.assumptions = fit_assumptions(result);
  if (request.out.empty()) return result;
  write_file(request.out, fmt::format("# Fitted by `racktwin workload` to {} requests.\n{}",
                                      show_count(result.trace.requests), workload_text(load)));
  add_plan_commands(result);
  return result;
}

}  // namespace racktwin
