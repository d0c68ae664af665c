#include "racktwin/workload/trace/load.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/trace/block_ids.hpp"
#include "racktwin/workload/trace/counts.hpp"
#include "racktwin/workload/trace/interpret.hpp"
#include "racktwin/workload/trace/session_index.hpp"
#include "racktwin/workload/trace/unfold.hpp"

namespace racktwin::trace {
namespace {

constexpr std::int64_t kMostTotalledRequests = 10'000'000;
// If so many opening rows are all unusable, the rest are not read.
constexpr std::int64_t kMostUnusableRows = 2'000'000;

// Leaves `lines` at the first line that is neither blank nor a comment.
bool opens_as_json(LineReader& lines) {
  while (const auto line = lines.next()) {
    const std::string_view text = trim(*line);
    if (text.empty() || text.starts_with("//") || text.starts_with("```")) continue;
    // A table's header may be written as a comment.
    if (text.starts_with('#') && text.find_first_of(",;\t|") == std::string_view::npos) continue;
    lines.repeat();
    const std::string_view inner = trim(text.substr(text.starts_with('[') ? 1 : 0));
    return inner.empty() || inner.starts_with('{') || inner == "]";
  }
  throw InputError("{} is empty; give a trace with a row for each request", lines.name());
}

class Loader {
 public:
  Loader(const TraceOptions& options, RowSource& source, const std::string& file)
      : options_(options),
        source_(source),
        columns_(source.columns()),
        file_(file),
        timeline_(options, source, file),
        vote_(options.block_size),
        has_turns_(options.added.tokens > 0 || has_images() ||
                   std::ranges::any_of(
                       std::array{Field::session, Field::requests, Field::cache_read, Field::cache_written},
                       [&](Field field) { return columns_.has(field); })) {}

  LoadedTrace load(TraceSummary summary) {
    summary_ = std::move(summary);
    while (source_.next()) take_row();
    if (summary_.skipped_rows() == summary_.rows) refuse();
    note_images();
    seen_.all_start_at_zero = sessions_.all_start_at_zero();
    TimedRows timed = timeline_.finish(summary_.notes);
    if (timed.missing_zeros > 0) skip("time is zero among dates", timed.first_zero_line, timed.missing_zeros);
    const int usual_size = columns_.format != nullptr ? columns_.format->block_tokens : 0;
    const int block_tokens = with_origin(file_, [&] { return vote_.decide(usual_size, summary_.notes); });
    with_origin(file_, [&] {
      Unfolding meaning = interpret(seen_, columns_, options_, summary_);
      if (block_tokens > 0)
        meaning.longest_prompt =
            static_cast<int>(std::min<std::int64_t>(kLongestLength, kMostBlocks * block_tokens));
      if (has_turns_) timed = unfold(timed, sessions_, meaning, options_);
    });
    return {std::move(timed), block_tokens, std::move(summary_), has_turns_, sessions_.size()};
  }

 private:
  bool has_images() const { return columns_.has(Field::images) || columns_.has(Field::image_tokens); }

  Visual visual_of(const Counts& counts, std::int64_t request) const {
    const Visual& image = options_.image;
    Visual visual = image * counts.share(counts.images, request);
    if (const int tokens = counts.share(counts.image_tokens, request); tokens > 0 && image.tokens > 0) {
      const Visual scaled = image * (tokens / image.tokens);
      visual = {1.0 * tokens, scaled.patches,
                std::max({1.0, visual.pieces, image.pieces > 1 || counts.images == 0 ? scaled.pieces : 0})};
    }
    return visual += options_.added;
  }

  void note_images() {
    if (!has_images()) return;
    const std::string column =
        quote(columns_.names.of(columns_.has(Field::image_tokens) ? Field::image_tokens : Field::images));
    summary_.notes.push_back(
        options_.image.tokens == 0
            ? column + " is left out, as only text is taken here"
            : fmt::format("{} is taken to count only text, and the tokens of {} are added to it",
                          quote(columns_.names.of(Field::input)), column));
  }

  void skip(std::string_view reason, std::int64_t line, std::int64_t count = 1) {
    const auto known = std::ranges::find(summary_.skipped, reason, &SkippedRows::reason);
    if (known != summary_.skipped.end()) {
      known->count += count;
      if (summary_.rows == kMostUnusableRows && summary_.skipped_rows() == summary_.rows) refuse();
    } else {
      summary_.skipped.push_back({std::string(reason), count, fmt::format("{}:{}", file_, line)});
    }
  }

  void take_row() {
    ++summary_.rows;
    if (const auto fault = source_.fault(); !fault.empty()) return skip(fault, source_.line());
    const Turn turn = has_turns_ ? sessions_.read(source_) : Turn();
    Counts counts;
    if (const std::string fault = counts.read(source_, has_turns_); !fault.empty()) {
      if (turn.pause > 0) sessions_[turn.session].skipped_pause += turn.pause;
      return skip(fault, source_.line());
    }
    const std::int64_t ids = pack_block_ids(source_.text(Field::blocks), packed_ids_);
    const Row row{0, static_cast<int>(counts.input), static_cast<int>(counts.output), packed_ids_};
    const auto fault = has_turns_ ? add_requests(counts, turn) : timeline_.add(row);
    if (!fault.empty()) return skip(fault, source_.line());
    vote_.add(counts.share(counts.input, 0), ids);
  }

  // In the times' unit, or 0.
  double stated_period() const {
    for (const Field field : {Field::time, Field::end}) {
      const std::string_view text = source_.text(field);
      if (text.empty() || text.find(':') != std::string_view::npos || !source_.number(field)) return 0;
    }
    return *source_.number(Field::end) - *source_.number(Field::time);
  }

  std::string_view add_requests(const Counts& counts, Turn turn) {
    if (columns_.has(Field::requests)) {
      if (summary_.rows + counts.requests > kMostTotalledRequests) {
        throw InputError("{}:{}: the totals pass {} requests; keep only the busiest rows", file_,
                         source_.line(), show_count(kMostTotalledRequests));
      }
      turn.period = stated_period();
    }
    for (std::int64_t request = 0; request < counts.requests; ++request) {
      turn.visual = visual_of(counts, request);
      if (turn.visual.tokens > kLongestLength) return "its images have over 100,000,000 tokens";
      const Row row{0, counts.share(counts.input, request), counts.share(counts.output, request),
                    packed_ids_};
      if (!source_.text(Field::cache_read).empty())
        turn.cache_read = counts.share(counts.cache_read, request);
      turn.cache_written = counts.share(counts.cache_written, request);
      if (const auto fault = add_turn(row, turn); !fault.empty()) return fault;
    }
    summary_.rows += counts.requests - 1;
    const std::int64_t cached = counts.cache_read + counts.cache_written;
    seen_.rows_with_cached += cached > 0;
    seen_.rows_with_more_cached += cached > counts.input;
    return {};
  }

  std::string_view add_turn(const Row& row, Turn turn) {
    if (turn.session == Turn::kUnknown) return timeline_.add(with_turn(row, turn, packed_turn_));
    SessionIndex::Session& session = sessions_[turn.session];
    const bool has_pause = turn.pause != Turn::kUnknown;
    const double skipped_pause = std::exchange(session.skipped_pause, 0);
    if (has_pause) turn.pause += skipped_pause;
    const bool follows =
        session.stamp && (has_pause || turn.adds_to_history) && source_.text(Field::time).empty();
    turn.has_time = timeline_.reads_times() && !follows;
    if (follows) {
      timeline_.add_at(with_turn(row, turn, packed_turn_), *session.stamp);
    } else {
      if (const auto fault = timeline_.add(with_turn(row, turn, packed_turn_)); !fault.empty()) return fault;
      session.stamp = timeline_.stamp();
    }
    seen_.add(turn);
    return {};
  }

  [[noreturn]] void refuse() const {
    if (summary_.rows == 0)
      throw InputError("{} has a header but no rows; add a row for each request", file_);
    const SkippedRows most = std::ranges::max(summary_.skipped, {}, &SkippedRows::count);
    throw InputError(
        "{}: {}, as in {} of {} rows, and no row is usable; mend them, or choose other --columns", most.first,
        most.reason, show_count(most.count), show_count(summary_.rows));
  }

  const TraceOptions& options_;
  RowSource& source_;
  const Columns& columns_;
  std::string file_;
  Timeline timeline_;
  BlockSizeVote vote_;
  bool has_turns_;
  SessionIndex sessions_;
  TurnsSeen seen_;
  std::string packed_ids_;
  std::string packed_turn_;
  TraceSummary summary_;
};

}  // namespace

LoadedTrace load_trace(const TraceOptions& options) {
  const ColumnChoices choices =
      with_origin("--columns", [&] { return parse_column_choices(options.columns); });
  LineReader lines(options.path);
  const std::string file = lines.name();
  const bool is_json = opens_as_json(lines);
  const auto source = (is_json ? json_rows : table_rows)(std::move(lines), choices);
  const Columns& columns = source->columns();
  TraceSummary summary{.format = is_json ? "JSON" : "table", .notes = columns.notes};
  if (columns.format != nullptr) summary.format = columns.format->name;
  const bool has_times = columns.places.of(Field::time).has_value();
  if (!has_times && !options.request_rate) {
    throw InputError(
        "{} has no column known as a time; name one with --columns time=NAME, or draw times with "
        "--request-rate",
        file);
  }
  if (has_times && options.request_rate && !columns.has(Field::session)) {
    summary.notes.push_back(
        fmt::format("--request-rate replaces the times in {}; requests keep the file's order",
                    quote(columns.names.of(Field::time))));
  }
  return Loader(options, *source, file).load(std::move(summary));
}

}  // namespace racktwin::trace
