#include "racktwin/questions/load_choice.hpp"

#include <tuple>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/workload/distribution.hpp"
#include "racktwin/workload/recording.hpp"
#include "racktwin/workload/sessions.hpp"
#include "racktwin/workload/workload_file.hpp"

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

// A trace of requests with images may still be played to a model that takes none.
Visual traced_image(const Model& model, const MediaChoice& media) {
  try {
    return one_image(model, media.size.value_or(MediaChoice::kUsualSize));
  } catch (const InputError& error) {
    if (media.size) throw InputError("--image-size: {}", error.what());
    return {};
  }
}

Workload recorded_load(const LoadChoice& choice, const Model& model, Replays replays) {
  TraceOptions options = choice.trace;
  MediaChoice added = choice.media;
  added.images = added.images.value_or(0);
  options.image = traced_image(model, choice.media);
  options.added = visual_of(model, added);
  options.request_rate = choice.rate;
  options.seed = choice.seed;
  const auto recording = std::make_shared<Recording>(options);
  const TraceSummary& trace = recording->summary();
  if (choice.media.size && trace.visual.tokens == 0)
    throw InputError(
        "--image-size: the trace has no images; name their column with --columns images=NAME, or add "
        "--images");
  const bool has_scripts = trace.sessions > 0 && trace.timing == TraceTiming::sessions && !choice.rate;
  if (choice.concurrency && !has_scripts) {
    throw InputError("--sessions plays a trace's sessions again and again, and needs their pauses; {}",
                     choice.rate          ? "leave out --request-rate"
                     : trace.sessions > 0 ? "add --timing sessions"
                                          : "this one has no sessions");
  }
  // Sessions whose starts were not recorded are planned for as if they were all open at once.
  const bool is_steady =
      choice.concurrency || (replays == Replays::many_times && has_scripts && !trace.has_starts);
  if (replays == Replays::once && !is_steady) return {.recording = recording};
  if (const std::int64_t requests = recording->summary().requests; requests > kLongestPlannedTrace) {
    throw InputError(
        "--trace has {} requests, and a search takes {}; choose its busiest part with --from and --until",
        show_count(requests), show_count(kLongestPlannedTrace));
  }
  recording->hold_in_memory();
  if (!is_steady) return {.recording = recording};
  return {.concurrency = choice.concurrency.value_or(static_cast<int>(trace.sessions)),
          .seed = choice.seed,
          .sessions = std::make_shared<Sessions>(recording, kLongestSequence)};
}

void refuse_column(const std::string& text) {
  if (names_column(text))
    throw InputError("the server reads no files; give lengths such as mean=800,p90=1600");
}

}  // namespace

void declare_load(Schema& schema, LoadChoice& load) {
  const auto drawn = [](Schema::Option& option) -> Schema::Option& { return option.excludes({"--trace"}); };
  schema.group("Load");
  drawn(schema.text("--workload", "NAME", "chat, reasoning, documents, agent, coding-agent or a TOML file",
                    load.workload))
      .names("workloads")
      .remote();
  drawn(schema.add("--isl", "N[:N]",
                   "Prompt tokens: a number, a uniform range, a log-normal such as mean=800,p90=1600, or "
                   "FILE.csv:COLUMN",
                   load.input, parse_length_range))
      .check_remote = refuse_column;
  drawn(schema.add("--osl", "N[:N]", "Output tokens, likewise", load.output, parse_length_range))
      .check_remote = refuse_column;
  drawn(schema.count("--prefix-tokens", "Of the prompt, those that all requests share", load.prefix_tokens, 0,
                     kLongestSequence))
      .remote();
  drawn(schema.add("--turns", "N[:N]", "Requests in each session", load.turns, parse_turns));
  drawn(schema.add("--turn-tokens", "N[:N]", "New prompt tokens in each later turn", load.turn_tokens,
                   parse_length_range));
  drawn(schema.add("--turn-delay", "TIME",
                   "The pause between turns: a mean, or a distribution such as p50=10s,p90=3min",
                   load.turn_delay, parse_pause));

  declare_media(schema, load.media);

  schema
      .count("--concurrency", "Clients, each with one request under way", load.concurrency, 1, kMostRequests)
      .remote_up_to(kMostRemoteClients);
  schema
      .count("--sessions", "Conversations open at once; the same as --concurrency", load.concurrency, 1,
             kMostRequests)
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
  schema
      .toggle("--spread",
              "Spread requests that share a time over the clock's tick, even where it is not plainly coarse",
              trace.spread)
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

Workload resolve_load(const LoadChoice& choice, const Model& model, Replays replays) {
  if (!choice.trace.path.empty()) return recorded_load(choice, model, replays);
  Workload load = choice.workload.empty()
                      ? Workload()
                      : with_origin("--workload", [&] { return load_workload(choice.workload); });
  load.input = choice.input.value_or(load.input);
  load.output = choice.output.value_or(load.output);
  load.prefix_tokens = choice.prefix_tokens.value_or(std::min(load.prefix_tokens, load.input.least));
  load.turns.count = choice.turns.value_or(load.turns.count);
  load.turns.added = choice.turn_tokens.value_or(load.turns.added);
  load.turns.delay = choice.turn_delay.value_or(load.turns.delay);
  if (choice.turn_delay) load.turns.edit_delay.reset();
  if (choice.turn_tokens) load.turns.early_until = 0;
  if (choice.input) load.turns.most_input = kLongestSequence;
  if (load.turns.count.most > 1 && load.turns.added.most == 0) {
    throw InputError(
        "--turns needs the new tokens of each later turn; add --turn-tokens 256, or --workload chat or "
        "agent");
  }
  if (choice.concurrency || choice.rate)
    std::tie(load.concurrency, load.rate) = std::tie(choice.concurrency, choice.rate);
  load.visual = visual_of(model, choice.media);
  load.requests = choice.requests;
  load.seed = choice.seed;
  return load;
}

}  // namespace racktwin
