#include "racktwin/workload/lengths.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/distribution.hpp"

namespace racktwin {

namespace {

double parse_length(std::string_view text) {
  return static_cast<double>(parse_count(text, 1, kLongestSequence));
}

double read_length(const TableReader& table, TableReader::Column column) {
  return static_cast<double>(table.count(column, 0, kLongestSequence));
}

double parse_seconds(std::string_view text) {
  const double seconds = parse_quantity<Seconds>(text).value();
  if (seconds > kLongestPauseSeconds)
    throw InputError("{} is too long a pause; give at most 100 days", quote(text));
  return seconds;
}

// From its last word, as in wait_ms or Wait (s). Empty if that is no unit.
std::string_view unit_of_column(std::string_view name) {
  const std::string lower = lower_case(name.substr(0, name.find_last_not_of(")]") + 1));
  const std::string word = lower.substr(lower.find_last_of("_-. ([") + 1);
  if (word == "ms" || word == "milliseconds") return "ms";
  return word == "s" || word == "sec" || word == "seconds" ? "s" : "";
}

// A bare number takes its unit from the column's name.
double read_seconds(const TableReader& table, TableReader::Column column) {
  const std::optional<double> number = table.try_number(column);
  const std::string_view unit = unit_of_column(table.header()[column]);
  if (number && unit.empty())
    throw InputError("{}: the unit is not stated; end the column's name in _s or _ms", table.where(column));
  return with_origin(table.where(column), [&] {
    return parse_seconds(number ? fmt::format("{}{}", *number, unit) : table.text(column));
  });
}

constexpr Measure kTokens{1, kLongestSequence, "mean=3833,p90=9614", parse_length, read_length};
constexpr Measure kTimes{0, kLongestPauseSeconds, "p50=10s,p90=3min", parse_seconds, read_seconds};

}  // namespace

int LengthRange::mean() const {
  return tail ? static_cast<int>(std::lround(tail->mean(most))) : (least + most + 1) / 2;
}

double LengthRange::quantile(double share) const {
  return tail ? std::min<double>(tail->quantile(share), most) : std::lerp(least, most, share);
}

int LengthRange::draw(Random& random) const {
  return tail ? std::min(static_cast<int>(std::lround(tail->draw(random))), most)
              : random.between(least, most);
}

LengthRange parse_length_range(std::string_view text) {
  if (const auto tail = parse_distribution(text, kTokens))
    return {static_cast<int>(tail->least), static_cast<int>(std::ceil(tail->most)), tail};
  const auto ends = split(text, ':');
  LengthRange range{static_cast<int>(parse_length(ends.front())),
                    static_cast<int>(parse_length(ends.back()))};
  if (ends.size() > 2 || range.least > range.most)
    throw InputError("{} is no range; write the shorter length first, like 6554:8192", quote(text));
  return range;
}

std::string to_string(const LengthRange& range) {
  if (range.tail) return range.tail->written;
  return range.is_fixed() ? std::to_string(range.most) : fmt::format("{}:{}", range.least, range.most);
}

Seconds Pause::draw(Random& random) const {
  return tail ? Seconds(tail->draw(random)) : mean * random.exponential();
}

Pause parse_pause(std::string_view text) {
  const auto tail = parse_distribution(text, kTimes);
  return {tail ? Seconds(tail->mean(tail->most)) : parse_quantity<Seconds>(text), tail};
}

std::string to_string(const Pause& pause) {
  return pause.tail ? pause.tail->written : fmt::format("{}s", pause.mean.value());
}

}  // namespace racktwin
