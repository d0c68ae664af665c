#include "racktwin/workload/trace/trace.hpp"

#include <cmath>
#include <limits>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/workload/trace/load.hpp"
#include "racktwin/workload/trace/playback.hpp"
#include "racktwin/workload/trace/prompts.hpp"

namespace racktwin {
namespace {

void check_range(std::string_view flag, double value, double least, double most) {
  if (value >= least && value <= most) return;
  throw InputError("{}: {} is out of range; give {} to {}", flag, show(value), show(least), show(most));
}

void check(const TraceOptions& options) {
  check_range("--speedup", options.speedup, 1e-6, 1e9);
  check_range("--burstiness", options.burstiness, 1e-3, 1e6);
  check_range("--from", options.from / kSecond, 0, 1e12);
  if (options.until) check_range("--until", *options.until / kSecond, 0, 1e12);
  if (options.time_unit) check_range("--time-unit", *options.time_unit / kSecond, 1e-9, 86'400);
  if (options.block_size) check_range("--block-size", *options.block_size, 1, 1e8);
  if (options.request_rate) check_range("--request-rate", *options.request_rate * kSecond, 1e-6, 1e9);
  if (options.until && *options.until <= options.from)
    throw InputError("--until must be later than --from; raise it");
  if (options.burstiness != 1 && !options.request_rate)
    throw InputError("--burstiness shapes drawn arrival times; give --request-rate too");
  if (options.spread && options.request_rate)
    throw InputError("--spread moves recorded times, which --request-rate replaces; drop one");
}

Seconds from_micros(std::int64_t micros) {
  return Seconds(static_cast<double>(micros) / 1e6);
}

}  // namespace

const std::vector<std::string>& trace_timing_names() {
  static const std::vector<std::string> names = {"sessions", "recorded"};
  return names;
}

std::int64_t TraceSummary::skipped_rows() const {
  std::int64_t total = 0;
  for (const SkippedRows& kind : skipped) total += kind.count;
  return total;
}

struct TraceReader::State {
  TraceOptions options;
  trace::LoadedTrace loaded;
  std::int64_t tick = 0;
  std::int64_t start = 0;  // the time of the window's first request
  std::optional<trace::Playback> playback;
  std::int64_t given = 0;
  std::optional<trace::Prompts> prompts;

  // Where rows have turns: those of the window, in the order in which they are given out.
  struct Place {
    int number = trace::Turn::kUnknown;
    double rank = 0;  // of its first request
  };
  trace::SortedRows turns{options.sort_memory};
  std::optional<trace::SortedRows::Cursor> cursor;
  std::string buffer;

  void keep_turn(trace::Row row, std::int64_t micros, std::vector<Place>& places) {
    TraceSummary& summary = loaded.summary;
    trace::Turn turn = trace::take_turn(row);
    turn.micros = micros;
    summary.visual += turn.visual;
    row.time = static_cast<double>(summary.requests);
    if (turn.session != trace::Turn::kUnknown) {
      Place& place = places[turn.session];
      const bool is_first = place.number == trace::Turn::kUnknown;
      if (is_first) place = {static_cast<int>(summary.sessions++), row.time};
      turn.session = place.number;
      if (summary.timing == TraceTiming::sessions) row.time = place.rank;
      if (is_first || summary.timing == TraceTiming::recorded) turn.pause = trace::Turn::kUnknown;
    }
    turns.add(trace::with_turn(row, turn, buffer));
  }

  void find_tick() {
    tick = trace::find_tick(loaded.timed);
    loaded.summary.notes.push_back(
        tick == 0 ? "--spread changes nothing, as the times show no tick"
                  : fmt::format("--spread takes the clock's tick to be {}, the commonest gap",
                                show(from_micros(tick))));
  }

  void find_coarse_tick() {
    if (options.timing || options.request_rate || loaded.summary.timing != TraceTiming::recorded) return;
    tick = trace::find_coarse_tick(loaded.timed);
    if (tick == 0) return;
    loaded.summary.notes.push_back(
        fmt::format("its clock ticks every {}, so each tick's requests are spread over it; --timing recorded "
                    "sends them at once",
                    show(from_micros(tick))));
  }

  void survey_window() {
    TraceSummary& summary = loaded.summary;
    const std::int64_t from = std::llround(options.from / kMicrosecond);
    const std::int64_t until = options.until ? std::llround(*options.until / kMicrosecond)
                                             : std::numeric_limits<std::int64_t>::max();
    std::vector<Place> places(loaded.session_numbers);
    trace::Playback pass(loaded.timed, options, tick);
    while (const trace::Row* const row = pass.next()) {
      if (pass.micros() < from || pass.micros() >= until) {
        ++summary.outside_window;
        continue;
      }
      if (summary.requests++ == 0) start = pass.micros();
      summary.input_tokens += row->input;
      summary.output_tokens += row->output;
      summary.duration = from_micros(pass.micros() - start);
      if (loaded.has_turns) keep_turn(*row, pass.micros(), places);
    }
    turns.finish();
    if (summary.requests == 0) {
      throw InputError("no request lies between --from and --until; widen them within the trace's {}",
                       show(from_micros(pass.micros())));
    }
    if (summary.requests > 1 && pass.micros() == 0 && summary.has_starts &&
        summary.timing == TraceTiming::recorded) {
      summary.notes.emplace_back(
          "all requests arrive at once; if the times were lost, draw them with --request-rate");
    }
  }
};

TraceReader::TraceReader(const TraceOptions& options) {
  check(options);
  state_ = std::make_unique<State>(State{options, trace::load_trace(options)});
  if (state_->loaded.has_turns) state_->options.request_rate.reset();
  options.spread ? state_->find_tick() : state_->find_coarse_tick();
  state_->survey_window();
  rewind();
}

TraceReader::~TraceReader() = default;

void TraceReader::rewind() {
  state_->playback.emplace(state_->loaded.timed, state_->options, state_->tick);
  state_->cursor.emplace(state_->turns);
  state_->prompts.emplace(state_->loaded.block_tokens);
  state_->given = 0;
}

const TraceSummary& TraceReader::summary() const {
  return state_->loaded.summary;
}

std::optional<Arrival> TraceReader::next() {
  State& state = *state_;
  if (state.given == state.loaded.summary.requests) return std::nullopt;
  trace::Row row;
  trace::Turn turn;
  if (state.loaded.has_turns) {
    row = *state.cursor->next();
    turn = trace::take_turn(row);
  } else {
    row = *state.playback->next();
    while (state.playback->micros() < state.start) row = *state.playback->next();
    turn.micros = state.playback->micros();
  }
  Arrival arrival{from_micros(turn.micros - state.start) / state.options.speedup, row.input, row.output};
  if (turn.session != trace::Turn::kUnknown) arrival.session = turn.session;
  if (turn.pause != trace::Turn::kUnknown)
    arrival.pause = from_micros(std::llround(turn.pause)) / state.options.speedup;
  arrival.is_subagent = turn.is_subagent;
  arrival.visual = turn.visual;
  state.prompts->describe(arrival, row.blocks, turn);
  ++state.given;
  return arrival;
}

}  // namespace racktwin
