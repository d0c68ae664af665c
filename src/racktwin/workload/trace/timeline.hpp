#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/io/date_time.hpp"
#include "racktwin/workload/trace/row_source.hpp"
#include "racktwin/workload/trace/sorted_rows.hpp"
#include "racktwin/workload/trace/trace.hpp"

namespace racktwin::trace {

inline constexpr Seconds kLongestTrace = 3653 * 24 * kHour;

// Sorted rows, with what their times mean.
struct TimedRows {
  SortedRows rows;
  double micros_per_unit = 1;
  // Among dates or epoch times, 0 stands for a missing time. These rows sort first.
  std::int64_t missing_zeros = 0;
  std::int64_t first_zero_line = 0;
};

// Reads the time of each row and files the row under it. The unit and the order of day and month are
// settled from all rows, so that the result does not depend on which comes first.
class Timeline {
 public:
  // A time as it was filed, under each order of day and month.
  using Stamp = std::array<double, 3>;

  Timeline(const TraceOptions& options, const RowSource& source, std::string file);

  // Takes the source's current row. Returns why its time is of no use, or nothing.
  std::string_view add(Row row);
  // Of the row that was added last.
  Stamp stamp() const;
  // Files a row without a time after those with this one.
  void add_at(Row row, const Stamp& stamp);
  bool reads_times() const { return reads_times_; }
  TimedRows finish(std::vector<std::string>& notes);

 private:
  enum class Kind { unknown, number, date, time_of_day };

  struct Mark {
    double time = 0;
    std::int64_t line = 0;
  };

  // The rows under one order of day, month and year. Several are kept until a date rules them out.
  struct Reading {
    std::optional<DateOrder> order;
    SortedRows rows;
    Mark earliest;  // above zero
    Mark latest;
    double last = 0;
    double lead = 0;  // over the first reading
  };

  std::optional<DateTime> read_date(bool is_number);
  void add_zero(const Row& row);
  void expect(Kind kind);
  void file(Reading& reading, Row row, double time);
  void add_dated(const Row& row, const DateTime& date);
  void open_readings(const DateTime& date);
  std::int64_t micros_of(const DateTime& date, const Reading& reading) const;
  Seconds numeric_unit(std::vector<std::string>& notes) const;
  std::string where() const;

  const TraceOptions& options_;
  const RowSource& source_;
  std::string file_;
  bool reads_times_;
  std::optional<Seconds> stated_unit_;
  bool last_is_zero_ = false;
  Kind kind_ = Kind::unknown;
  std::vector<Reading> readings_;
  std::string ambiguous_date_;  // the first that makes a difference, with its place
  std::int64_t dates_ = 0;
  std::int64_t dates_with_zone_ = 0;
  std::int64_t zeros_ = 0;
  std::int64_t first_zero_line_ = 0;
  bool has_fractions_ = false;
};

}  // namespace racktwin::trace
