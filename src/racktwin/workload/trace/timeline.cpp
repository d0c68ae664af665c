#include "racktwin/workload/trace/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::trace {
namespace {

constexpr Seconds kDay = 24 * kHour;
constexpr double kMicrosInDay = 86'400e6;
// Keeps every date's time above zero, whatever its zone.
constexpr double kDateShift = 2 * kMicrosInDay;

// The years 2014 to 2099, in Unix time and as a spreadsheet's serial days.
bool is_unix_time(Seconds time) {
  return time >= Seconds(1.4e9) && time < Seconds(4.1e9);
}

bool is_serial_day(double days) {
  return days >= 41'640 && days < 73'051;
}

}  // namespace

Timeline::Timeline(const TraceOptions& options, const RowSource& source, std::string file)
    : options_(options),
      source_(source),
      file_(std::move(file)),
      // Drawn starts leave the gaps within a session as they are.
      reads_times_(!options.request_rate ||
                   (source.columns().has(Field::session) && source.columns().has(Field::time))),
      stated_unit_(options.time_unit ? options.time_unit : source.columns().named_unit(Field::time)) {
  readings_.push_back({options.date_order, SortedRows(options.sort_memory)});
}

std::string Timeline::where() const {
  return fmt::format("{}:{}: {}", file_, source_.line(), quote(source_.text(Field::time)));
}

std::optional<DateTime> Timeline::read_date(bool is_number) {
  const std::string_view text = source_.text(Field::time);
  // A number is no date, unless it is the 14 digits of 20231116181546.
  const bool is_packed = text.size() == 14 && !stated_unit_ && kind_ != Kind::number &&
                         text.find_first_not_of("0123456789") == std::string_view::npos;
  if (is_number && !is_packed) return std::nullopt;
  const auto date = read_date_time(text);
  if (!date || date->has_date || !source_.columns().places.of(Field::date)) return date;
  const auto joined = read_date_time(fmt::format("{} {}", source_.text(Field::date), text));
  return joined && joined->has_date ? joined : std::nullopt;
}

std::string_view Timeline::add(Row row) {
  last_is_zero_ = false;
  if (!reads_times_) {
    readings_[0].rows.add(row);
    return {};
  }
  const std::string_view text = source_.text(Field::time);
  if (text.empty()) return "time is missing";
  const auto number = text.find(':') == std::string_view::npos ? source_.number(Field::time) : std::nullopt;
  if (const auto date = read_date(number.has_value())) {
    add_dated(row, *date);
    return {};
  }
  if (!number) return "time is unreadable";
  if (*number < 0) return "time is negative";
  if (*number > 0) {
    expect(Kind::number);
    has_fractions_ |= *number != std::floor(*number);
    file(readings_[0], row, *number);
    return {};
  }
  add_zero(row);
  return {};
}

void Timeline::add_zero(const Row& row) {
  last_is_zero_ = true;
  if (zeros_++ == 0) first_zero_line_ = source_.line();
  if (dates_ == 0) readings_[0].rows.add(row);
}

Timeline::Stamp Timeline::stamp() const {
  Stamp stamp{};
  for (const Reading& reading : readings_)
    stamp[static_cast<std::size_t>(reading.order.value_or(DateOrder::dmy))] =
        last_is_zero_ ? 0 : reading.last;
  return stamp;
}

void Timeline::add_at(Row row, const Stamp& stamp) {
  if (stamp == Stamp()) return add_zero(row);
  for (Reading& reading : readings_) {
    row.time = stamp[static_cast<std::size_t>(reading.order.value_or(DateOrder::dmy))];
    reading.rows.add(row);
  }
}

void Timeline::expect(Kind kind) {
  if (kind_ != Kind::unknown && kind_ != kind) {
    throw InputError(
        "{} is not written like the times above it; write all as dates with times, or all as numbers",
        where());
  }
  kind_ = kind;
}

void Timeline::file(Reading& reading, Row row, double time) {
  row.time = reading.last = time;
  reading.rows.add(row);
  if (reading.earliest.time == 0 || time < reading.earliest.time) reading.earliest = {time, source_.line()};
  if (time > reading.latest.time) reading.latest = {time, source_.line()};
}

void Timeline::open_readings(const DateTime& date) {
  readings_.clear();
  if (options_.date_order || !date.depends_on_order) {
    readings_.push_back({options_.date_order, SortedRows(options_.sort_memory)});
    return;
  }
  for (const DateOrder order : {DateOrder::dmy, DateOrder::mdy, DateOrder::ymd}) {
    readings_.push_back({order, SortedRows(options_.sort_memory)});
  }
}

std::int64_t Timeline::micros_of(const DateTime& date, const Reading& reading) const {
  if (reading.order) return *date.in(*reading.order);
  std::optional<std::int64_t> agreed;
  for (const auto& micros : date.readings) {
    if (micros && agreed && micros != agreed)
      throw InputError("{} can be read as two dates; give --date-order dmy, mdy or ymd", where());
    if (micros) agreed = micros;
  }
  return *agreed;
}

void Timeline::add_dated(const Row& row, const DateTime& date) {
  expect(date.has_date ? Kind::date : Kind::time_of_day);
  if (dates_++ == 0) open_readings(date);
  dates_with_zone_ += date.has_zone;
  if (date.depends_on_order) {
    std::erase_if(readings_,
                  [&](const Reading& reading) { return reading.order && !date.in(*reading.order); });
  }
  if (readings_.empty()) {
    throw InputError(
        "{} has its day and month in another order than {}", where(),
        options_.date_order ? "--date-order gives; change that" : "the dates above it; write all alike");
  }
  for (Reading& reading : readings_) {
    const double time = static_cast<double>(micros_of(date, reading)) + kDateShift;
    if (!date.has_date && dates_ > 1 && std::abs(time - reading.last) > kMicrosInDay / 2) {
      throw InputError("{} may lie across midnight from the row above it; add the dates", where());
    }
    file(reading, row, time);
    const double lead = time - readings_[0].last;
    if (std::exchange(reading.lead, lead) != lead && dates_ > 1 && ambiguous_date_.empty())
      ambiguous_date_ = where();
  }
}

Seconds Timeline::numeric_unit(std::vector<std::string>& notes) const {
  const Columns& columns = source_.columns();
  if (stated_unit_) return *stated_unit_;
  const std::string column = quote(columns.names.of(Field::time));
  const auto assume = [&](Seconds unit, std::string_view name) {
    notes.push_back(fmt::format("{} is taken to be in {}; set --time-unit otherwise", column, name));
    return unit;
  };
  const double earliest = readings_[0].earliest.time;
  const double latest = readings_[0].latest.time;
  for (const auto& [unit, name] :
       {std::pair(kSecond, "seconds"), std::pair(kMillisecond, "milliseconds"),
        std::pair(kMicrosecond, "microseconds"), std::pair(kNanosecond, "nanoseconds")}) {
    if (is_unix_time(earliest * unit) && is_unix_time(latest * unit))
      return assume(unit, fmt::format("{} since 1970", name));
  }
  if (columns.format != nullptr && columns.format->time_unit) {
    const Seconds unit = *columns.format->time_unit;
    // Mooncake's times are whole numbers, so a file with fractions may only borrow its keys.
    if (columns.format->name != "Mooncake" || !has_fractions_) return unit;
    if (columns.has(Field::blocks)) return assume(unit, "milliseconds, as in Mooncake");
  }
  const bool may_be_dates = zeros_ == 0 && is_serial_day(earliest) && is_serial_day(latest);
  if (may_be_dates && columns.format != nullptr && columns.format->has_dates)
    return assume(kDay, "days, as spreadsheets count dates");
  // Where all times are equal, any unit will do.
  if (zeros_ == 0 && earliest == latest && !columns.has(Field::end)) return kNanosecond;
  throw InputError("{}: {} runs from {} to {} in no stated unit; give --time-unit s, ms, us or ns{}", file_,
                   column, zeros_ > 0 ? 0 : earliest, latest,
                   may_be_dates ? ", or d for a spreadsheet's dates" : "");
}

TimedRows Timeline::finish(std::vector<std::string>& notes) {
  if (readings_.size() > 1 && !ambiguous_date_.empty()) {
    throw InputError(
        "{} can be read as two dates, and no row settles which; give --date-order dmy, mdy or ymd",
        ambiguous_date_);
  }
  Reading& reading = readings_[0];
  if (dates_ > 0 && readings_.size() == 1 && reading.order && !options_.date_order) {
    notes.push_back(fmt::format("dates are read as {}, the only --date-order that fits them all",
                                kDateOrderNames[static_cast<std::size_t>(*reading.order)]));
  }
  if (dates_with_zone_ > 0 && dates_with_zone_ < dates_)
    notes.emplace_back("times without a zone are taken as UTC");
  if (dates_ > 0 && options_.time_unit && !source_.columns().has(Field::session))
    notes.emplace_back("--time-unit is not used, as the times are dates");
  const Seconds unit = kind_ == Kind::number ? numeric_unit(notes) : kMicrosecond;
  const bool zero_is_missing = dates_ > 0 || is_unix_time(reading.earliest.time * unit);
  const Mark earliest = zeros_ > 0 && !zero_is_missing ? Mark{0, first_zero_line_} : reading.earliest;
  // The second bound keeps microseconds within 64 bits.
  if ((reading.latest.time - earliest.time) * unit > kLongestTrace ||
      reading.latest.time * unit > 1000 * kLongestTrace) {
    throw InputError(
        "{}: the times on lines {} and {} are over ten years apart, or too large; mend the stray one, or "
        "give --time-unit",
        file_, earliest.line, reading.latest.line);
  }
  reading.rows.finish();
  return {std::move(reading.rows), unit / kMicrosecond, zero_is_missing ? zeros_ : 0, first_zero_line_};
}

}  // namespace racktwin::trace
