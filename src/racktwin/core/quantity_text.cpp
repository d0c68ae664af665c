#include "racktwin/core/quantity_text.hpp"

#include <charconv>
#include <cmath>
#include <span>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

constexpr double kKi = 1024;
constexpr double kMi = kKi * kKi;
constexpr double kGi = kMi * kKi;

// The first `shown` units rise in size and are the ones printed; the rest are only read.
struct Units {
  std::string_view example;
  std::size_t shown;
  std::vector<Unit> all;
};

// clang-format off
const Units& units_of(Seconds) {
  static const Units units{"20ms", 4, {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"µs", 1e-6},
      {"μs", 1e-6}, {"sec", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}}};
  return units;
}
const Units& units_of(Bytes) {
  // K, M and G are binary, as in nccl-tests.
  static const Units units{"8GiB", 6, {{"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12},
      {"PB", 1e15}, {"KiB", kKi}, {"MiB", kMi}, {"GiB", kGi}, {"TiB", kGi * kKi}, {"K", kKi}, {"M", kMi},
      {"G", kGi}}};
  return units;
}
const Units& units_of(BytesPerSecond) {
  static const Units units{"900GB/s", 6, {{"B/s", 1}, {"kB/s", 1e3}, {"MB/s", 1e6}, {"GB/s", 1e9},
      {"TB/s", 1e12}, {"PB/s", 1e15}, {"MiB/s", kMi}, {"GiB/s", kGi}, {"Mb/s", 1e6 / 8}, {"Gb/s", 1e9 / 8},
      {"Tb/s", 1e12 / 8}, {"Gbps", 1e9 / 8}}};
  return units;
}
const Units& units_of(FlopsPerSecond) {
  static const Units units{"2500TFLOP/s", 5, {{"FLOP/s", 1}, {"GFLOP/s", 1e9}, {"TFLOP/s", 1e12},
      {"PFLOP/s", 1e15}, {"EFLOP/s", 1e18}, {"TFLOPS", 1e12}, {"PFLOPS", 1e15}}};
  return units;
}
const Units& units_of(Watts) {
  static const Units units{"1000W", 4, {{"W", 1}, {"kW", 1e3}, {"MW", 1e6}, {"GW", 1e9}}};
  return units;
}
const Units& units_of(PerSecond) {
  static const Units units{"500/s", 1, {{"/s", 1}, {"/sec", 1}, {"req/s", 1}, {"/min", 1 / 60.0},
      {"/h", 1 / 3600.0}}};
  return units;
}
// clang-format on

// Drops '_' between digits and ',' before a group of exactly three, as in 189,471.
std::string without_digit_groups(std::string_view text) {
  const auto is_digit = [&](std::size_t at) {
    return at < text.size() && text[at] >= '0' && text[at] <= '9';
  };
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool between_digits = at > 0 && is_digit(at - 1) && is_digit(at + 1);
    const bool before_three = is_digit(at + 2) && is_digit(at + 3) && !is_digit(at + 4) && text[0] != '0';
    const bool groups = between_digits && (text[at] == '_' || (text[at] == ',' && before_three));
    if (!groups) plain += text[at];
  }
  return plain;
}

struct Written {
  double number;
  std::string unit;
};

Written read_written(std::string_view text, std::string_view example) {
  std::string plain = without_digit_groups(trim(plain_marks(text)));
  if (plain.starts_with('+') && !plain.starts_with("+-")) plain.erase(0, 1);
  double number = 0;
  const auto [rest, status] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (status != std::errc() || !std::isfinite(number)) {
    throw InputError("{} is not a number; write it like {}", quote(text), example);
  }
  return {number, std::string(trim(std::string_view(plain).substr(rest - plain.data())))};
}

// Letter case is forgiven unless two units then match, as GB/s and Gb/s do.
const Unit* find_unit(std::string_view name, const Units& units) {
  const Unit* loose = nullptr;
  int loose_matches = 0;
  for (const Unit& unit : units.all) {
    if (unit.name == name) return &unit;
    if (lower_case(unit.name) == lower_case(name)) {
      loose = &unit;
      ++loose_matches;
    }
  }
  return loose_matches == 1 ? loose : nullptr;
}

std::string show_in(double value, const Units& units) {
  Unit chosen = units.all.front();
  for (const Unit& unit : std::span(units.all).first(units.shown)) {
    if (std::abs(value) >= unit.scale * 0.9995 || (value == 0 && unit.scale == 1)) chosen = unit;
  }
  return fmt::format("{} {}", show(value / chosen.scale), chosen.name);
}

}  // namespace

double parse_number(std::string_view text) {
  const Written written = read_written(text, "2.5");
  if (!written.unit.empty()) throw InputError("{} is not a plain number; write it like 2.5", quote(text));
  return written.number;
}

std::int64_t parse_count(std::string_view text, std::int64_t least, std::int64_t most) {
  static const Units suffixes{
      "8192 or 8K", 0, {{"", 1}, {"k", 1e3}, {"K", kKi}, {"m", 1e6}, {"M", kMi}, {"g", 1e9}, {"G", kGi}}};
  const Written written = read_written(text, suffixes.example);
  const Unit* suffix = find_unit(written.unit, suffixes);
  const double count = suffix != nullptr ? written.number * suffix->scale : 0.5;
  if (std::abs(count - std::round(count)) > 1e-6) {
    throw InputError("{} is not a whole number; write it like {}", quote(text), suffixes.example);
  }
  if (count < static_cast<double>(least) || count > static_cast<double>(most)) {
    throw InputError("{} is out of range; give {} to {}", quote(text), show_count(least), show_count(most));
  }
  return std::llround(count);
}

double parse_fraction(std::string_view text) {
  const Written written = read_written(text, "0.9 or 90%");
  const double share = written.unit == "%" ? written.number / 100 : written.number;
  if ((!written.unit.empty() && written.unit != "%") || share < 0 || share > 1) {
    throw InputError("{} is not a share between 0 and 1; write it like 0.9 or 90%", quote(text));
  }
  return share;
}

template <typename Q>
Q parse_quantity(std::string_view text) {
  const Units& units = units_of(Q());
  const Written written = read_written(text, units.example);
  if (written.unit.empty()) throw InputError("{} has no unit; write it like {}", quote(text), units.example);
  const Unit* unit = find_unit(written.unit, units);
  if (unit == nullptr) {
    throw InputError("{} has an unknown or ambiguous unit; write it like {}", quote(text), units.example);
  }
  if (written.number < 0) throw InputError("{} is negative; write it like {}", quote(text), units.example);
  constexpr double kBeyondAnyMachine = 1e24;
  if (written.number * unit->scale > kBeyondAnyMachine) {
    throw InputError("{} is too large; write it like {}", quote(text), units.example);
  }
  return Q(written.number * unit->scale);
}

template <typename Q>
Q parse_positive(std::string_view text) {
  const Q quantity = parse_quantity<Q>(text);
  if (quantity > Q()) return quantity;
  throw InputError("{} must be above zero; write it like {}", quote(text), units_of(Q()).example);
}

template Seconds parse_quantity(std::string_view);
template Bytes parse_quantity(std::string_view);
template BytesPerSecond parse_quantity(std::string_view);
template FlopsPerSecond parse_quantity(std::string_view);
template Watts parse_quantity(std::string_view);
template PerSecond parse_quantity(std::string_view);
template Seconds parse_positive(std::string_view);
template Bytes parse_positive(std::string_view);
template BytesPerSecond parse_positive(std::string_view);
template FlopsPerSecond parse_positive(std::string_view);
template Watts parse_positive(std::string_view);
template PerSecond parse_positive(std::string_view);

std::string show_count(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (int at = static_cast<int>(digits.size()) - 3; at > (count < 0 ? 1 : 0); at -= 3)
    digits.insert(at, ",");
  return digits;
}

std::string show(double number) {
  const double size = std::abs(number);
  return size >= 99.95 && size < 1e15 ? show_count(std::llround(number)) : fmt::format("{:.3g}", number);
}

std::string show_percent(double share) {
  return fmt::format("{:.{}f}%", 100 * share, std::abs(share) < 0.1 ? 1 : 0);
}

std::string show(Seconds time) {
  return show_in(time.value(), units_of(time));
}
std::string show(Bytes size) {
  return show_in(size.value(), units_of(size));
}
std::string show(BytesPerSecond rate) {
  return show_in(rate.value(), units_of(rate));
}
std::string show(FlopsPerSecond rate) {
  return show_in(rate.value(), units_of(rate));
}
std::string show(Watts power) {
  return show_in(power.value(), units_of(power));
}

}  // namespace racktwin
