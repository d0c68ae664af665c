#include "racktwin/questions/load_choice.hpp"

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

// A search replays its trace a hundred times or so, from memory.
constexpr std::int64_t kLongestPlannedTrace = 2'000'000;
// Of one question to the server.
constexpr int kMostRemoteClients = 100'000;

std::string time_unit_name(Seconds unit) {
  for (const char* name : {"ms", "us", "ns", "min", "h", "d"}) {
    if (parse_time_unit(name) == unit) return name;
  }
  return "s";
}

Workload read_workload(const std::string& name) {
  const Settings file = open_settings("workloads", "workload", name);
  file.text("description", "");
  Workload load{.input = file.parsed("isl", parse_length_range),
                .output = file.parsed("osl", parse_length_range)};
  if (file.has("prefix_tokens"))
    load.prefix_tokens = static_cast<int>(file.count("prefix_tokens", 0, kLongestSequence));
  if (file.has("turns")) load.turns.count = static_cast<int>(file.count("turns", 1, kMostTurns));
  if (file.has("turn_tokens")) load.turns.added = file.parsed("turn_tokens", parse_length_range);
  if (file.has("turn_delay")) load.turns.delay = file.quantity<Seconds>("turn_delay");
  file.reject_unknown_keys();
  return load;
}

Workload recorded_load(const LoadChoice& choice, Replays replays) {
  TraceOptions options = choice.trace;
  options.request_rate = choice.rate;
  options.seed = choice.seed;
  const auto recording = std::make_shared<Recording>(options);
  if (replays == Replays::once) return {.recording = recording};
  if (const std::int64_t requests = recording->summary().requests; requests > kLongestPlannedTrace) {
    throw InputError(
        "--trace has {} requests, and a search takes {}; choose its busiest part with --from and --until",
        show_count(requests), show_count(kLongestPlannedTrace));
  }
  recording->hold_in_memory();
  return {.recording = recording};
}

}  // namespace

void declare_load(Schema& schema, LoadChoice& load) {
  const auto drawn = [](Schema::Option& option) -> Schema::Option& { return option.excludes({"--trace"}); };
  schema.group("Load");
  drawn(schema.text("--workload", "NAME", "chat, reasoning, documents, agent or a TOML file", load.workload))
      .names("workloads")
      .remote();
  drawn(schema.add("--isl", "N[:N]",
                   "Prompt tokens: a number, a uniform range, or a log-normal such as mean=800,p90=2000",
                   load.input, parse_length_range))
      .remote();
  drawn(schema.add("--osl", "N[:N]", "Output tokens, likewise", load.output, parse_length_range)).remote();
  drawn(schema.count("--prefix-tokens", "Of the prompt, those that all requests share", load.prefix_tokens, 0,
                     kLongestSequence))
      .remote();
  drawn(schema.count("--turns", "Requests in each session", load.turns, 1, kMostTurns));
  drawn(schema.add("--turn-tokens", "N[:N]", "New prompt tokens in each later turn", load.turn_tokens,
                   parse_length_range));
  drawn(schema.add("--turn-delay", "TIME", "The mean pause between turns", load.turn_delay,
                   parse_quantity<Seconds>));
  drawn(schema.count("--concurrency", "Clients, each with one request under way", load.concurrency, 1,
                     kMostRequests))
      .remote_up_to(kMostRemoteClients);
  drawn(schema.count("--sessions", "Conversations open at once; the same as --concurrency", load.concurrency,
                     1, kMostRequests))
      .same_as("--concurrency");
  schema
      .add("--request-rate", "RATE", "Poisson arrivals, such as 500/s; of sessions, with several turns",
           load.rate, parse_positive<PerSecond>)
      .remote();
  drawn(schema.count("--requests", "Run as a benchmark client does (default: the steady state)",
                     load.requests, 1, kMostRequests));
  schema.seed(load.seed);
}

void declare_trace(Schema& schema, TraceOptions& trace, const Schema::Names& needs) {
  const auto order_name = [](DateOrder order) {
    return std::string(kDateOrderNames[static_cast<std::size_t>(order)]);
  };
  schema.text("--columns", "MAP", "Such as time=ts,input=prompt_len,output=gen_len", trace.columns)
      .needs(needs);
  schema
      .add("--time-unit", "UNIT", "Of bare times and pauses: s, ms, us or ns", trace.time_unit,
           parse_time_unit, time_unit_name)
      .needs(needs);
  schema.count("--block-size", "Tokens for each block id", trace.block_size, 1, kLongestSequence)
      .needs(needs);
  schema
      .add("--date-order", "ORDER", "Of dates such as 01/02/2024: dmy or mdy", trace.date_order,
           parse_date_order, order_name)
      .needs(needs);
  schema
      .add("--speedup", "X", "Play the trace this many times faster", trace.speedup, number_within(1e-6, 1e9))
      .needs(needs);
  schema
      .add("--from", "TIME", "Start this far into the trace, such as 10min", trace.from,
           parse_quantity<Seconds>)
      .needs(needs);
  schema.add("--until", "TIME", "Stop this far into it", trace.until, parse_positive<Seconds>).needs(needs);
  schema
      .add("--burstiness", "X", "With --request-rate: 1 is Poisson, less is burstier", trace.burstiness,
           parse_number)
      .needs(needs);
  schema
      .add(
          "--timing", "WHEN",
          "Of a session's later turns: sessions, a pause after the last ends; or recorded", trace.timing,
          [](const std::string& name) {
            return static_cast<TraceTiming>(find_name("timing", name, trace_timing_names()));
          },
          [](TraceTiming timing) { return trace_timing_names()[static_cast<std::size_t>(timing)]; })
      .needs(needs);
  schema.toggle("--spread", "Spread requests that share a clock tick over the tick", trace.spread)
      .needs(needs);
}

void declare_targets(Schema& schema, Targets& targets) {
  schema.group("Targets");
  schema
      .add("--ttft", "TIME", "Time to first token: 2s bounds the mean, p99:2s a percentile", targets.ttft,
           parse_target)
      .remote();
  schema.add("--tpot", "TIME", "Time per output token, such as 20ms or p90:30ms", targets.tpot, parse_target)
      .remote();
}

Workload resolve_load(const LoadChoice& choice, Replays replays) {
  if (!choice.trace.path.empty()) return recorded_load(choice, replays);
  Workload load = choice.workload.empty()
                      ? Workload()
                      : with_origin("--workload", [&] { return read_workload(choice.workload); });
  load.input = choice.input.value_or(load.input);
  load.output = choice.output.value_or(load.output);
  load.prefix_tokens = choice.prefix_tokens.value_or(std::min(load.prefix_tokens, load.input.least));
  load.turns = {choice.turns.value_or(load.turns.count), choice.turn_tokens.value_or(load.turns.added),
                choice.turn_delay.value_or(load.turns.delay)};
  if (load.turns.count > 1 && load.turns.added.most == 0) {
    throw InputError(
        "--turns needs the new tokens of each later turn; add --turn-tokens 256, or --workload chat or "
        "agent");
  }
  load.concurrency = choice.concurrency;
  load.rate = choice.rate;
  load.requests = choice.requests;
  load.seed = choice.seed;
  return load;
}

}  // namespace racktwin
