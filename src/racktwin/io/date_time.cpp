#include "racktwin/io/date_time.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>
#include <string>
#include <utility>
#include <vector>

#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin {
namespace {

// For strptime, in lower case. A space stands for any number of them, or none.
using TimeFormats = std::initializer_list<const char*>;

// clang-format off
constexpr TimeFormats kPlainDays = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%Y-%b-%d",
    "%Y %b %d", "%d %b %Y", "%d. %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d %b %y", "%d-%b-%y", " %b %d %Y"};
constexpr TimeFormats kDayFirst = {"%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y"};
constexpr TimeFormats kMonthFirst = {"%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y"};
constexpr TimeFormats kYearFirst = {"%y-%m-%d"};

// In minutes east of Greenwich. strptime knows no zone by its name.
constexpr std::array<std::pair<const char*, int>, 23> kZones = {{{" z", 0}, {" utc", 0}, {" gmt", 0},
    {" bst", 60}, {" cet", 60}, {" cest", 120}, {" eet", 120}, {" eest", 180}, {" ist", 330}, {" sgt", 480},
    {" hkt", 480}, {" jst", 540}, {" kst", 540}, {" aest", 600}, {" aedt", 660}, {" est", -300}, {" edt", -240},
    {" cst", -360}, {" cdt", -300}, {" mst", -420}, {" mdt", -360}, {" pst", -480}, {" pdt", -420}}};
// clang-format on

// Drops the words and marks that only adorn a date, pads the hour of GMT+1, and moves a year that follows
// the clock, as `date` prints it. Traces have millions of ISO dates, so those are passed over.
std::string bare_date(std::string_view text) {
  constexpr std::size_t kLastDash = 7;
  const auto is_plain = [](char each) {
    return (each >= '0' && each <= ':') || each == '-' || each == '.' || each == ' ';
  };
  if (text.rfind('-') == kLastDash && text.find('-') == 4 && std::ranges::all_of(text, is_plain))
    return std::string(text);
  static const Regex adornments(R"((?x)
      \A\d{4}-\d\d-\d\d[t\ ][\d:.]++ (*SKIP)(*F)
    | (?: \b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* | \b(?:at|of)\b | (?<=\d)(?:st|nd|rd|th) | ,\  | \(.*\)
        | (?<=[a-z])\. | (?<=sep)t\b\.? | (?<=[/a-z]\d{4}): | (?<=\A\d{8})(?=\d{6}) ) (*: )
    | (?<=\+|[ct\ ]-)(?=\d\b) (*:0))");
  static const Regex late_year(R"(\A( *\w+ +\w+)( +\d+:.*)( \d{4})\z)");
  const std::string bare = adornments.replace(lower_case(plain_marks(text)));
  return bare.empty() || (bare[0] >= '0' && bare[0] <= '9') ? bare : late_year.replace(bare, "$1$3$2");
}

// A day in one of the given formats, or else no day at all, and then a clock and a zone.
class Moment {
 public:
  explicit Moment(const std::string& text) : rest_(text.c_str()), end_(rest_ + text.size()) {}

  std::optional<std::int64_t> read(TimeFormats days) {
    const bool has_day = days.size() > 0;
    if (has_day && !take(days)) return std::nullopt;
    if (has_day) rest_ += std::strspn(rest_, " t_-,.");
    if (take({"%H:%M:%S"}) || (has_day && take({"%H%M%S"}))) {
      take_fraction();
    } else if (!take({"%H:%M"}) && (!has_day || *rest_ != '\0')) {
      return std::nullopt;
    }
    if (rest_ != end_) take_half_day_and_zone();
    using namespace std::chrono;
    const year_month_day date = year(1900 + parts_.tm_year) / (parts_.tm_mon + 1) / parts_.tm_mday;
    const seconds offset(parts_.tm_gmtoff);
    if (rest_ < end_ || !date.ok() || abs(offset) >= hours(15)) return std::nullopt;
    const auto clock = hours(parts_.tm_hour) + minutes(parts_.tm_min) + seconds(parts_.tm_sec) + fraction_;
    return (sys_days(date) + clock - offset).time_since_epoch().count();
  }

  bool has_zone = false;

 private:
  // Takes the first of `formats` that fits, ends with a whole number, and gives a year from 1970 to 2199.
  bool take(TimeFormats formats) {
    for (const char* format : formats) {
      std::tm parts = parts_;
      const char* const end = strptime(rest_, format, &parts);
      if (end == nullptr || (*end >= '0' && *end <= '9') || parts.tm_year < 70 || parts.tm_year >= 300)
        continue;
      parts_ = parts;
      rest_ = end;
      return true;
    }
    return false;
  }

  void take_fraction() {
    if (*rest_ != '.' && *rest_ != ',') return;
    std::string tenths_of_micros(rest_ + 1, std::strspn(rest_ + 1, "0123456789"));
    rest_ += 1 + tenths_of_micros.size();
    tenths_of_micros.resize(7, '0');
    fraction_ = std::chrono::microseconds((std::stoi(tenths_of_micros) + 5) / 10);
  }

  // An offset wins over a name, whichever comes first.
  void take_half_day_and_zone() {
    if (parts_.tm_hour <= 12 && take({" a m"})) parts_.tm_hour %= 12;
    if (parts_.tm_hour <= 12 && take({" p m"})) parts_.tm_hour = parts_.tm_hour % 12 + 12;
    has_zone = take({" %z"});
    if (rest_ == end_) return;
    const auto* zone = std::ranges::find_if(kZones, [&](const auto& each) { return take({each.first}); });
    if (zone != kZones.end() && !std::exchange(has_zone, true) && !take({" %z"}))
      parts_.tm_gmtoff = 60 * zone->second;
  }

  const char* rest_;
  const char* end_;
  std::tm parts_{.tm_mday = 1, .tm_year = 70};
  std::chrono::microseconds fraction_{};
};

}  // namespace

DateOrder parse_date_order(std::string_view text) {
  const std::vector<std::string> names(kDateOrderNames.begin(), kDateOrderNames.end());
  return static_cast<DateOrder>(find_name("date order", text, names));
}

std::optional<DateTime> read_date_time(std::string_view text) {
  constexpr std::size_t kLongest = 100;
  if (text.size() > kLongest) return std::nullopt;
  const std::string bare(trim(bare_date(text)));
  DateTime date;
  const auto read = [&](TimeFormats days) {
    Moment moment(bare);
    const auto micros = moment.read(days);
    date.has_date = days.size() > 0;
    date.has_zone |= micros && moment.has_zone;
    return micros;
  };
  for (const TimeFormats days : {kPlainDays, TimeFormats()}) {
    date.readings.fill(read(days));
    if (date.readings[0]) return date;
  }
  date.readings = {read(kDayFirst), read(kMonthFirst), read(kYearFirst)};
  date.depends_on_order = true;
  return date.readings[0] || date.readings[1] || date.readings[2] ? std::optional(date) : std::nullopt;
}

}  // namespace racktwin
