#include "racktwin/workload/trace/load.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/trace/block_ids.hpp"

namespace racktwin::trace {
namespace {

constexpr double kLongestLength = 100'000'000;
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

// Returns what is wrong with the length, or nothing.
std::string_view read_length(const RowSource& source, Field field, int& length) {
  const auto number = source.number(field);
  if (!number) return source.text(field).empty() ? "missing" : "unreadable";
  if (*number <= 0) return *number == 0 ? "zero" : "negative";
  if (*number > kLongestLength) return "over 100,000,000";
  length = static_cast<int>(*number);
  return length == *number ? "" : "not a whole number";
}

class Loader {
 public:
  Loader(const TraceOptions& options, RowSource& source, const std::string& file)
      : source_(source), file_(file), timeline_(options, source, file), vote_(options.block_size) {}

  LoadedTrace load(TraceSummary summary) {
    summary_ = std::move(summary);
    while (source_.next()) take_row();
    if (summary_.skipped_rows() == summary_.rows) refuse();
    TimedRows timed = timeline_.finish(summary_.notes);
    if (timed.missing_zeros > 0) skip("time is zero among dates", timed.first_zero_line, timed.missing_zeros);
    const TraceFormat* const format = source_.columns().format;
    const int usual_size = format != nullptr ? format->block_tokens : 0;
    const int block_tokens = with_origin(file_, [&] { return vote_.decide(usual_size, summary_.notes); });
    return {std::move(timed), block_tokens, std::move(summary_)};
  }

 private:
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
    Row row;
    if (const auto fault = source_.fault(); !fault.empty()) return skip(fault, source_.line());
    if (const auto fault = read_length(source_, Field::input, row.input); !fault.empty()) {
      return skip(fmt::format("input length is {}", fault), source_.line());
    }
    if (const auto fault = read_length(source_, Field::output, row.output); !fault.empty()) {
      return skip(fmt::format("output length is {}", fault), source_.line());
    }
    const std::int64_t ids = pack_block_ids(source_.text(Field::blocks), packed_ids_);
    row.blocks = packed_ids_;
    if (const auto fault = timeline_.add(row); !fault.empty()) return skip(fault, source_.line());
    vote_.add(row.input, ids);
  }

  [[noreturn]] void refuse() const {
    if (summary_.rows == 0)
      throw InputError("{} has a header but no rows; add a row for each request", file_);
    const SkippedRows most = std::ranges::max(summary_.skipped, {}, &SkippedRows::count);
    throw InputError(
        "{}: {}, as in {} of {} rows, and no row is usable; mend them, or choose other --columns", most.first,
        most.reason, show_count(most.count), show_count(summary_.rows));
  }

  RowSource& source_;
  std::string file_;
  Timeline timeline_;
  BlockSizeVote vote_;
  std::string packed_ids_;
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
  if (has_times && options.request_rate) {
    summary.notes.push_back(fmt::format(
        "--request-rate replaces the times in {}; requests keep the file's order", quote(columns.time_name)));
  }
  return Loader(options, *source, file).load(std::move(summary));
}

}  // namespace racktwin::trace
