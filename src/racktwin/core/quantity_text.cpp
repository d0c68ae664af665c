#include "racktwin/core/quantity_text.hpp"

#include <cmath>
#include <span>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/unit_text.hpp"

namespace racktwin {
namespace {

constexpr double kKi = 1024;
constexpr double kMi = kKi * kKi;
constexpr double kGi = kMi * kKi;

// The units that are printed rise in size.
// clang-format off
const UnitNames& units_of(Seconds) {
  static const UnitNames units{"20ms", 4, {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"µs", 1e-6},
      {"μs", 1e-6}, {"sec", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}}};
  return units;
}
const UnitNames& units_of(Bytes) {
  // K, M and G are binary, as in nccl-tests.
  static const UnitNames units{"8GiB", 6, {{"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12},
      {"PB", 1e15}, {"KiB", kKi}, {"MiB", kMi}, {"GiB", kGi}, {"TiB", kGi * kKi}, {"K", kKi}, {"M", kMi},
      {"G", kGi}}};
  return units;
}
const UnitNames& units_of(BytesPerSecond) {
  static const UnitNames units{"900GB/s", 6, {{"B/s", 1}, {"kB/s", 1e3}, {"MB/s", 1e6}, {"GB/s", 1e9},
      {"TB/s", 1e12}, {"PB/s", 1e15}, {"MiB/s", kMi}, {"GiB/s", kGi}, {"Mb/s", 1e6 / 8}, {"Gb/s", 1e9 / 8},
      {"Tb/s", 1e12 / 8}, {"Gbps", 1e9 / 8}}};
  return units;
}
const UnitNames& units_of(FlopsPerSecond) {
  static const UnitNames units{"2500TFLOP/s", 5, {{"FLOP/s", 1}, {"GFLOP/s", 1e9}, {"TFLOP/s", 1e12},
      {"PFLOP/s", 1e15}, {"EFLOP/s", 1e18}, {"TFLOPS", 1e12}, {"PFLOPS", 1e15}}};
  return units;
}
const UnitNames& units_of(Watts) {
  static const UnitNames units{"1000W", 4, {{"W", 1}, {"kW", 1e3}, {"MW", 1e6}, {"GW", 1e9}}};
  return units;
}
const UnitNames& units_of(PerSecond) {
  static const UnitNames units{"500/s", 1, {{"/s", 1}, {"/sec", 1}, {"req/s", 1}, {"/min", 1 / 60.0},
      {"/h", 1 / 3600.0}}};
  return units;
}
// clang-format on

std::string show_in(double value, const UnitNames& units) {
  UnitName chosen = units.all.front();
  for (const UnitName& unit : std::span(units.all).first(units.shown)) {
    if (std::abs(value) >= unit.scale * 0.9995 || (value == 0 && unit.scale == 1)) chosen = unit;
  }
  return fmt::format("{} {}", show(value / chosen.scale), chosen.name);
}

}  // namespace

double parse_number(std::string_view text) {
  const WrittenNumber written = read_written(text, "2.5");
  if (!written.unit.empty()) throw InputError("{} is not a plain number; write it like 2.5", quote(text));
  return written.number;
}

std::int64_t parse_count(std::string_view text, std::int64_t least, std::int64_t most) {
  static const UnitNames suffixes{
      "8192 or 8K", 0, {{"", 1}, {"k", 1e3}, {"K", kKi}, {"m", 1e6}, {"M", kMi}, {"g", 1e9}, {"G", kGi}}};
  const WrittenNumber written = read_written(text, suffixes.example);
  const UnitName* suffix = suffixes.find(written.unit);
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
  const WrittenNumber written = read_written(text, "0.9 or 90%");
  const double share = written.unit == "%" ? written.number / 100 : written.number;
  if ((!written.unit.empty() && written.unit != "%") || share < 0 || share > 1) {
    throw InputError("{} is not a share between 0 and 1; write it like 0.9 or 90%", quote(text));
  }
  return share;
}

template <typename Q>
Q parse_quantity(std::string_view text) {
  const UnitNames& units = units_of(Q());
  const WrittenNumber written = read_written(text, units.example);
  const double value = written.number * units.require(written.unit, text).scale;
  if (value < 0) throw InputError("{} is negative; write it like {}", quote(text), units.example);
  constexpr double kBeyondAnyMachine = 1e24;
  if (value > kBeyondAnyMachine) {
    throw InputError("{} is too large; write it like {}", quote(text), units.example);
  }
  return Q(value);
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
