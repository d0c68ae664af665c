#include "racktwin/workload/curve.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/date_time.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {
namespace {

constexpr Seconds kLongestMeasuredWindow = kHour / 4;
// Bare times beyond these count seconds, and milliseconds, from 1970.
constexpr double kEpochSeconds = 1e8, kEpochMilliseconds = 1e11;
constexpr double kLatestTime = 1e20;  // even in nanoseconds from 1970
constexpr Seconds kShortestDay = 20 * kHour;

struct CurveColumn {
  const char* name;
  Seconds unit;  // of a bare time, or that the requests are counted over; 0 where the name does not say
};
constexpr std::array kCurveTimes = {CurveColumn{"time_s", kSecond},      CurveColumn{"time", Seconds()},
                                    CurveColumn{"timestamp", Seconds()}, CurveColumn{"hour", kHour},
                                    CurveColumn{"minute", kHour / 60},   CurveColumn{"date", Seconds()}};
constexpr std::array kCurveRates = {CurveColumn{"requests_per_s", kSecond},
                                    CurveColumn{"request_rate", kSecond},
                                    CurveColumn{"rps", kSecond},
                                    CurveColumn{"qps", kSecond},
                                    CurveColumn{"rate", kSecond},
                                    CurveColumn{"requests_per_min", kHour / 60},
                                    CurveColumn{"rpm", kHour / 60},
                                    CurveColumn{"requests_per_hour", kHour},
                                    CurveColumn{"requests", Seconds()}};

std::vector<std::string> names_of(std::span<const CurveColumn> columns) {
  std::vector<std::string> names;
  for (const CurveColumn& each : columns) names.emplace_back(each.name);
  return names;
}

CurveColumn column_among(const TableReader& table, std::span<const CurveColumn> known, const char* what) {
  const auto found =
      std::ranges::find_if(known, [&](CurveColumn each) { return table.find(each.name).has_value(); });
  if (found == known.end())
    throw InputError("{}: no column has the {}; name one {}", table.where(), what,
                     join(names_of(known), ", "));
  return *found;
}

Seconds time_in(const TableReader& table, TableReader::Column column, Seconds unit) {
  const std::string& text = table.text(column);
  const std::optional<DateTime> date =
      text.find_first_of(":/-") != std::string::npos ? read_date_time(text) : std::nullopt;
  if (!date) {
    const double number = table.number(column);
    if (std::abs(number) > kLatestTime)
      throw InputError("{}: {} is too large for a time", table.where(column), quote(text));
    if (unit > Seconds()) return number * unit;
    if (number > kEpochSeconds) return number * (number > kEpochMilliseconds ? kMillisecond : kSecond);
    throw InputError("{}: {} has no unit; name the column hour, minute or time_s", table.where(column),
                     quote(text));
  }
  const auto day_first = date->in(DateOrder::dmy), month_first = date->in(DateOrder::mdy);
  if (day_first && month_first && day_first != month_first)
    throw InputError("{}: {} may have its day or its month first; write it like 2024-01-31",
                     table.where(column), quote(text));
  return static_cast<double>(day_first.value_or(month_first.value_or(date->in(DateOrder::ymd).value_or(0)))) *
         kMicrosecond;
}

std::map<TableReader::Column, std::string> filters_of(const TableReader& table, const std::string& where) {
  std::map<TableReader::Column, std::string> filters;
  if (where.empty()) return filters;
  for (const std::string_view filter : split(where, ',')) {
    const std::vector<std::string_view> sides = split(filter, '=');
    if (sides.size() != 2) throw InputError("{} chooses no rows; write it like service=chat", quote(filter));
    filters[table.column(trim(sides[0]))] = trim(sides[1]);
  }
  return filters;
}

TableReader open_curve(const std::string& path) {
  std::vector<std::string> known = names_of(kCurveTimes);
  std::ranges::move(names_of(kCurveRates), std::back_inserter(known));
  return {path, known};
}

// A service's rows that `where` leaves out still give their times, so that its clients keep in step.
std::map<Seconds, double> sums_by_time(TableReader& table, CurveColumn time, CurveColumn rate,
                                       const std::string& where) {
  const TableReader::Column times = table.column(time.name), rates = table.column(rate.name);
  const auto filters = filters_of(table, where);
  const std::optional<TableReader::Column> service = table.find("service");
  const std::optional<TableReader::Column> date = table.find("date");
  const auto is_kept = [&](const auto& filter) { return table.text(filter.first) == filter.second; };
  const bool chooses_service = service && filters.contains(*service);
  const std::size_t plain_columns = date && date != times ? 3 : 2;
  std::set<std::string> services;
  std::map<Seconds, double> sums;
  while (table.next()) {
    if (service && services.insert(table.text(*service)).second && services.size() > 1 && !chooses_service)
      throw InputError("{}: the file has several services; choose one, as in curve_where = \"service={}\"",
                       table.where(), table.text(*service));
    if (chooses_service && !is_kept(*filters.find(*service))) continue;
    Seconds when = time_in(table, times, time.unit);
    if (plain_columns == 3 && when <= kDay) when += time_in(table, *date, kDay);
    const auto [sum, is_new] = sums.try_emplace(when);
    if (!is_new && table.header().size() == plain_columns)
      throw InputError("{}: {} comes twice; give each time one row", table.where(times),
                       quote(table.text(times)));
    if (!std::ranges::all_of(filters, is_kept)) continue;
    const double requests = table.number(rates);
    if (requests < 0)
      throw InputError("{}: {} is below zero; give 0 for an idle window", table.where(rates), requests);
    sum->second += requests;
  }
  if (chooses_service)
    find_name("service", filters.at(*service), std::vector(services.begin(), services.end()));
  return sums;
}

}  // namespace

double Curve::at(Seconds time) const {
  const auto count = static_cast<double>(values.size());
  const auto value = [&](double index) {
    return values[static_cast<std::size_t>(index - count * std::floor(index / count))];
  };
  const double place = (time - start) / window;
  if (window <= kLongestMeasuredWindow) return value(std::floor(place));
  const double before = std::floor(place - 0.5);
  return std::lerp(value(before), value(before + 1), place - 0.5 - before);
}

double Curve::mean(Seconds from, Seconds length) const {
  if (window > kLongestMeasuredWindow) return at(from);
  const auto samples = static_cast<int>(std::ceil(length / window));
  double sum = 0;
  for (int sample = 0; sample < samples; ++sample) sum += at(from + length * (sample + 0.5) / samples);
  return sum / samples;
}

Curve read_curve(const std::string& path, const std::string& where) {
  TableReader table = open_curve(path);
  const CurveColumn time = column_among(table, kCurveTimes, "time"),
                    rate = column_among(table, kCurveRates, "requests");
  const std::map<Seconds, double> sums = sums_by_time(table, time, rate, where);
  if (sums.size() < 2) throw InputError("{} has under two times; give a row for each window", quote(path));
  std::vector<double> gaps;
  for (auto row = std::next(sums.begin()); row != sums.end(); ++row)
    gaps.push_back((row->first - std::prev(row)->first).value());
  const Seconds first = sums.begin()->first, span = sums.rbegin()->first - first;
  // The short gaps are the windows' own; longer ones hold idle windows.
  std::ranges::sort(gaps);
  const Seconds window = span / std::round(span.value() / gaps[gaps.size() / 4]);
  if (span + window > kLongestCurve || window < kSecond)
    throw InputError("{} has windows of {} over {}; give windows of 1 s or more, over at most {:g} days",
                     quote(path), show(window), show(span), kLongestCurve / kDay);
  const auto windows = static_cast<std::size_t>(std::llround(span / window)) + 1;
  if (span + window < kShortestDay)
    throw InputError("{} covers only {}, and a curve repeats; give a whole day, with 0 where it is idle",
                     quote(path), show(span + window));
  if (window > kLongestMeasuredWindow && sums.size() < windows)
    throw InputError("{} has rows for {} of its {} windows of {}; give each a row, with 0 where it is idle",
                     quote(path), sums.size(), windows, show(window));
  Curve curve{std::vector<double>(std::max<std::size_t>(windows, std::llround(kDay / window))), window,
              first.value() > kEpochSeconds ? Seconds(std::fmod(first.value(), kDay.value())) : first};
  for (std::int64_t last = -1; const auto& [when, requests] : sums) {
    const std::int64_t index = std::llround((when - first) / window);
    if (index == last)
      throw InputError("{} has two times within one window of {}, {} in; space its rows evenly", quote(path),
                       show(window), show(when - first));
    curve.values[last = index] = requests / (rate.unit > Seconds() ? rate.unit : window).value();
  }
  if (std::ranges::max(curve.values) == 0)
    throw InputError(
        "{} has no requests{}", quote(path),
        where.empty() ? "; give some" : fmt::format(" where {}; choose other rows", quote(where)));
  return curve;
}

Curve curve_of(std::span<const Arrival> arrivals, Seconds window) {
  // A last window that is cut short would read as a lull.
  Curve curve{
      std::vector<double>(std::max<std::size_t>(1, static_cast<std::size_t>(arrivals.back().time / window))),
      window};
  for (const Arrival& each : arrivals) {
    if (const auto index = static_cast<std::size_t>(each.time / window); index < curve.values.size())
      curve.values[index] += 1 / window.value();
  }
  return curve;
}

}  // namespace racktwin
