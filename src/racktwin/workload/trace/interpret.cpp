#include "racktwin/workload/trace/interpret.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::trace {
namespace {

// Anthropic and Bedrock count the cached tokens apart, OpenAI and Google within the input. Gateways that use
// Anthropic's names beside prompt_tokens follow OpenAI. Under any names, a part cannot exceed the whole.
bool input_lacks_cached(const TurnsSeen& seen, const Columns& columns) {
  const auto name_holds = [&](Field field, std::string_view part) {
    return fold_name(columns.names.of(field)).find(fold_name(part)) != std::string::npos;
  };
  const bool is_anthropic = name_holds(Field::cache_read, "cache_read_input") ||
                            name_holds(Field::cache_written, "cache_creation_input");
  return (is_anthropic && !name_holds(Field::input, "prompt")) ||
         2 * seen.rows_with_more_cached > seen.rows_with_cached;
}

std::optional<Seconds> duration_unit(const Columns& columns, Field field, const TraceOptions& options) {
  if (const auto unit = columns.named_unit(field)) return unit;
  // A latency is seldom in the unit of the times beside it.
  if (options.time_unit && field == Field::pause) return options.time_unit;
  return columns.format != nullptr ? columns.format->duration_unit : std::nullopt;
}

void interpret_sessions(const TurnsSeen& seen, const Columns& columns, const TraceOptions& options,
                        TraceSummary& summary, Unfolding& meaning) {
  std::vector<std::string>& notes = summary.notes;
  summary.timing = options.timing.value_or(seen.pauses || seen.untimed_turns ? TraceTiming::sessions
                                                                             : TraceTiming::recorded);
  const bool waits = summary.timing == TraceTiming::sessions;
  const auto pause_unit = duration_unit(columns, Field::pause, options);
  if (seen.pauses && !pause_unit && (waits || seen.untimed_turns)) {
    const std::string& name = columns.names.of(Field::pause);
    throw InputError("{} is in no stated unit; {}end its name with one, as in {}", quote(name),
                     columns.named_unit(Field::time) ? "" : "give --time-unit, or ", quote(name + "_ms"));
  }
  meaning.pause_unit = pause_unit.value_or(Seconds());
  meaning.latency_unit = duration_unit(columns, Field::latency, options).value_or(Seconds());
  if (waits && !seen.pauses && (!seen.latencies || meaning.latency_unit == Seconds())) {
    notes.emplace_back(
        columns.has(Field::time)
            ? "each pause is the whole gap between two turns, as no column such as latency_ms says how long "
              "they took"
            : "turns follow each other at once, as no column such as think_s gives their pauses");
  }
  if (!waits && seen.untimed_turns)
    notes.emplace_back(
        "turns without a time arrive as early as their pauses allow; --timing sessions waits for the "
        "answers");
  if (!waits && !options.timing)
    notes.emplace_back(
        "turns arrive at their recorded times; --timing sessions makes each wait for the one before");
  if (seen.additions) {
    notes.emplace_back(
        "a later turn's input is added to its session's history, as AIPerf does, unless its context_mode "
        "says otherwise");
  } else if (summary.format == "Mooncake" && !columns.has(Field::context_mode)) {
    notes.emplace_back(
        "each input_length is taken as a whole prompt; if only the new tokens, add \"context_mode\": "
        "\"deltas_without_responses\"");
  }
  if (!seen.additions && !columns.has(Field::blocks) && !columns.has(Field::cache_read) &&
      !columns.has(Field::reused)) {
    notes.push_back(
        fmt::format("a prompt is taken to begin with the last one of its {} and that one's answer, where it "
                    "is long enough",
                    quote(columns.names.of(Field::session))));
  }
  summary.has_starts = options.request_rate || !seen.all_start_at_zero;
  if (options.request_rate)
    notes.emplace_back("--request-rate draws the starts of sessions, not of their later turns");
  if (!summary.has_starts)
    notes.emplace_back(
        "all sessions start at once, as the times count from each one's start; draw their starts with "
        "--request-rate");
}

}  // namespace

void TurnsSeen::add(const Turn& turn) {
  sessions = true;
  pauses |= turn.pause != Turn::kUnknown;
  latencies |= turn.latency > 0;
  untimed_turns |= !turn.has_time;
  additions |= turn.adds_to_history;
}

Unfolding interpret(const TurnsSeen& seen, const Columns& columns, const TraceOptions& options,
                    TraceSummary& summary) {
  std::vector<std::string>& notes = summary.notes;
  Unfolding meaning{.input_lacks_cached = input_lacks_cached(seen, columns),
                    .has_totals = columns.has(Field::requests)};
  if (seen.sessions) {
    interpret_sessions(seen, columns, options, summary, meaning);
  } else if (options.timing == TraceTiming::sessions) {
    notes.emplace_back(
        "--timing is not used, as no sessions were found; name them with --columns session=NAME");
  }
  if (seen.rows_with_cached > 0) {
    notes.push_back(fmt::format(
        "{} is taken to {} the cached tokens, and each prompt to repeat as many as the log says were read",
        quote(columns.names.of(Field::input)), meaning.input_lacks_cached ? "leave out" : "include"));
  }
  if (meaning.has_totals) {
    notes.push_back(
        fmt::format("each row is the total of its {}, which are taken to have equal lengths and to arrive at "
                    "random; real lengths and bursts make longer tails",
                    quote(columns.names.of(Field::requests))));
  }
  return meaning;
}

}  // namespace racktwin::trace
