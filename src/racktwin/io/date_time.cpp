#include "racktwin/io/date_time.hpp"

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

constexpr std::int64_t kMicrosInSecond = 1'000'000;

struct Zone {
  std::string_view name;
  int minutes;
};

// clang-format off
constexpr std::array<Zone, 23> kZones = {{{"z", 0}, {"utc", 0}, {"gmt", 0}, {"bst", 60}, {"cet", 60},
    {"cest", 120}, {"eet", 120}, {"eest", 180}, {"ist", 330}, {"sgt", 480}, {"hkt", 480}, {"jst", 540},
    {"kst", 540}, {"aest", 600}, {"aedt", 660}, {"est", -300}, {"edt", -240}, {"cst", -360}, {"cdt", -300},
    {"mst", -420}, {"mdt", -360}, {"pst", -480}, {"pdt", -420}}};
constexpr std::array<std::string_view, 12> kMonths = {"january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {"monday", "tuesday", "wednesday", "thursday", "friday",
    "saturday", "sunday"};
constexpr std::array<std::string_view, 7> kFillers = {"t", "at", "of", "st", "nd", "rd", "th"};
// clang-format on

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

struct Digits {
  std::int64_t value = 0;
  int length = 0;
};

std::optional<std::int64_t> day_number(Digits year, std::int64_t month, std::int64_t day) {
  const std::int64_t full_year = year.value + (year.length == 2 ? (year.value < 70 ? 2000 : 1900) : 0);
  if (full_year < 1970 || full_year >= 2200 || month > 12 || day > 31) return std::nullopt;
  const auto date =
      std::chrono::year(static_cast<int>(full_year)) / static_cast<int>(month) / static_cast<int>(day);
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count();
}

// Gathers the parts in whatever order they come. Each `take` is false for text that is no date.
class DateTimeScanner {
 public:
  explicit DateTimeScanner(std::string_view text) : rest_(text) {}

  std::optional<DateTime> scan() {
    while (!rest_.empty()) {
      const char next = rest_.front();
      if (!(is_digit(next) ? take_number() : is_letter(next) ? take_word() : take_mark()))
        return std::nullopt;
    }
    return assemble();
  }

 private:
  bool skip_before_digit(char mark) {
    if (rest_.size() < 2 || rest_[0] != mark || !is_digit(rest_[1])) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // The value is that of the first 18 digits.
  Digits take_digits() {
    Digits digits;
    for (; !rest_.empty() && is_digit(rest_.front()); rest_.remove_prefix(1)) {
      if (digits.length++ < 18) digits.value = digits.value * 10 + (rest_.front() - '0');
    }
    return digits;
  }

  bool take_number() {
    const Digits digits = take_digits();
    if (digits.length <= 2 && skip_before_digit(':')) return take_clock(digits.value);
    if (count_ == 3) return digits.length == 6 && take_packed_clock(digits.value);
    if (count_ == 0 && (digits.length == 8 || digits.length == 14)) {
      const std::int64_t date = digits.length == 8 ? digits.value : digits.value / 1'000'000;
      numbers_ = {{{date / 10'000, 4}, {date / 100 % 100, 2}, {date % 100, 2}}};
      count_ = 3;
      return digits.length == 8 || take_packed_clock(digits.value % 1'000'000);
    }
    numbers_[count_++] = digits;
    return digits.length <= 2 || digits.length == 4;
  }

  bool take_clock(std::int64_t hour) {
    const Digits minute = take_digits();
    if (!skip_before_digit(':')) {
      // 15:46.7 is a spreadsheet's minutes and seconds, which have lost their hour.
      return !skip_before_digit('.') && set_clock(hour, minute.value, 0);
    }
    return set_clock(hour, minute.value, take_digits().value) && take_fraction();
  }

  bool take_packed_clock(std::int64_t packed) {
    return set_clock(packed / 10'000, packed / 100 % 100, packed % 100) && take_fraction();
  }

  bool set_clock(std::int64_t hour, std::int64_t minute, std::int64_t second) {
    if (hour_ || hour > 24 || minute > 59 || second > 60) return false;
    hour_ = hour;
    micros_ = (minute * 60 + second) * kMicrosInSecond;
    return true;
  }

  bool take_fraction() {
    if (!skip_before_digit('.') && !skip_before_digit(',')) return true;
    Digits fraction = take_digits();
    for (int length = std::min(fraction.length, 18); length > 7; --length) fraction.value /= 10;
    for (int length = fraction.length; length < 7; ++length) fraction.value *= 10;
    micros_ += (fraction.value + 5) / 10;
    return true;
  }

  bool take_offset(int sign) {
    const Digits first = take_digits();
    const std::int64_t hours = first.length > 2 ? first.value / 100 : first.value;
    const std::int64_t minutes = first.length > 2         ? first.value % 100
                                 : skip_before_digit(':') ? take_digits().value
                                                          : 0;
    if (hours > 14 || minutes > 59) return false;
    zone_minutes_ = sign * (hours * 60 + minutes);
    return true;
  }

  bool take_mark() {
    const char mark = rest_.front();
    const bool may_be_offset = hour_ && (count_ == 0 || count_ + (month_ > 0) == 3 || mark == '+');
    if (may_be_offset && (mark == '+' || mark == '-') && skip_before_digit(mark))
      return take_offset(mark == '+' ? 1 : -1);
    // JavaScript follows the offset with the zone's name in brackets.
    if (mark == '(' && zone_minutes_ && rest_.ends_with(')')) rest_.remove_suffix(rest_.size() - 1);
    rest_.remove_prefix(1);
    has_dash_ |= mark == '-';
    // Bytes beyond ASCII are hard spaces, or the signs for year, month and day in Chinese and Japanese.
    return static_cast<signed char>(mark) < 0 ||
           std::string_view(" -/.,:_'()").find(mark) != std::string_view::npos;
  }

  bool take_word() {
    const auto length = std::ranges::find_if_not(rest_, is_letter) - rest_.begin();
    std::string word = lower_case(rest_.substr(0, length));
    rest_.remove_prefix(length);
    if (std::ranges::find(kFillers, word) != kFillers.end()) return true;
    if ((word == "a" || word == "p") && lower_case(rest_.substr(0, 2)) == ".m") {
      word += 'm';
      rest_.remove_prefix(2);
    }
    if (word == "am" || word == "pm") {
      if (!hour_ || *hour_ > 12) return false;
      hour_ = *hour_ % 12 + (word == "pm" ? 12 : 0);
      return true;
    }
    if (const auto* zone = std::ranges::find(kZones, word, &Zone::name); zone != kZones.end()) {
      zone_minutes_ = zone_minutes_.value_or(zone->minutes);
      return true;
    }
    const auto is_meant = [&](std::string_view name) { return word.size() >= 3 && name.starts_with(word); };
    if (std::ranges::any_of(kWeekdays, is_meant)) return true;
    if (month_ > 0) return false;
    month_ = std::ranges::find_if(kMonths, is_meant) - kMonths.begin() + 1;
    return month_ <= 12;
  }

  std::optional<DateTime> assemble() const {
    DateTime result{.has_date = count_ > 0, .has_zone = zone_minutes_.has_value()};
    const auto [first, second, third] = numbers_;
    auto& days = result.readings;
    if (count_ == 0 && month_ == 0 && hour_) {
      days.fill(0);
    } else if (count_ == 2 && month_ > 0) {
      days.fill(first.length == 4 ? day_number(first, month_, second.value)
                                  : day_number(second, month_, first.value));
    } else if (count_ != 3 || month_ > 0) {
      return std::nullopt;
    } else if (first.length == 4) {
      days.fill(day_number(first, second.value, third.value));
    } else {
      result.depends_on_order = true;
      // A short year comes first only with dashes: 23-11-16.
      days = {day_number(third, second.value, first.value), day_number(third, first.value, second.value),
              has_dash_ ? day_number(first, second.value, third.value) : std::nullopt};
    }
    if (!days[0] && !days[1] && !days[2]) return std::nullopt;
    const std::int64_t seconds = hour_.value_or(0) * 3600 - zone_minutes_.value_or(0) * 60;
    for (auto& reading : result.readings) {
      if (reading) reading = (*reading * 86'400 + seconds) * kMicrosInSecond + micros_;
    }
    return result;
  }

  std::string_view rest_;
  std::array<Digits, 3> numbers_;  // of the date
  int count_ = 0;
  std::int64_t month_ = 0;  // if named
  std::optional<std::int64_t> hour_;
  std::int64_t micros_ = 0;  // into the hour
  std::optional<std::int64_t> zone_minutes_;
  bool has_dash_ = false;
};

}  // namespace

DateOrder parse_date_order(std::string_view text) {
  const std::vector<std::string> names(kDateOrderNames.begin(), kDateOrderNames.end());
  return static_cast<DateOrder>(find_name("date order", text, names));
}

std::optional<DateTime> read_date_time(std::string_view text) {
  constexpr std::size_t kLongest = 100;
  if (text.size() > kLongest) return std::nullopt;
  return DateTimeScanner(text).scan();
}

}  // namespace racktwin
