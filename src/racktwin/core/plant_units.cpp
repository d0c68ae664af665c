#include "racktwin/core/plant_units.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/unit_text.hpp"

namespace racktwin {
namespace {

constexpr double kPound = 0.45359237;
constexpr double kInch = 0.0254;
constexpr double kFoot = 12 * kInch;
constexpr double kGallonPerMinute = 231 * kInch * kInch * kInch / 60;
constexpr double kPoundPerSquareFoot = kPound * kGravity / (kFoot * kFoot);
constexpr double kFahrenheitDegree = 5.0 / 9;

// Of two units shown, the first is printed in metric and the second in US units.
// clang-format off
UnitNames spellings_of(Kelvins) {
  return {"4K or 7F", 2, {{"K", 1}, {"F", kFahrenheitDegree}, {"C", 1}}};
}
UnitNames spellings_of(Flow) {
  return {"120L/min or 32gpm", 2, {{"L/min", 1e-3 / 60}, {"gpm", kGallonPerMinute}, {"lpm", 1e-3 / 60}, {"L/s", 1e-3},
      {"L/h", 1e-3 / 3600}, {"m3/h", 1 / 3600.0}, {"m3/s", 1}, {"gal/min", kGallonPerMinute}}};
}
UnitNames spellings_of(Pressure) {
  return {"115kPa, 17psi, 1200kg/m2 or 250psf", 2, {{"kPa", 1e3}, {"psi", 144 * kPoundPerSquareFoot}, {"Pa", 1}, {"bar", 1e5},
      {"psid", 144 * kPoundPerSquareFoot}, {"kN/m2", 1e3}, {"kg/m2", kGravity}, {"psf", kPoundPerSquareFoot},
      {"lb/ft2", kPoundPerSquareFoot}, {"lbs/ft2", kPoundPerSquareFoot}, {"lb/sqft", kPoundPerSquareFoot}}};
}
UnitNames spellings_of(Mass) {
  return {"1360kg or 3000lb", 2, {{"kg", 1}, {"lb", kPound}, {"lbs", kPound}, {"lbf", kPound}, {"t", 1e3}, {"kN", 1e3 / kGravity}}};
}
UnitNames spellings_of(Length) {
  return {"2.3m, 90in or 7ft 6in", 2, {{"m", 1}, {"in", kInch}, {"mm", 1e-3}, {"cm", 1e-2}, {"ft", kFoot}, {"\"", kInch}, {"'", kFoot}}};
}
UnitNames spellings_of(Current) {
  return {"60A", 1, {{"A", 1}, {"kA", 1e3}, {"amps", 1}}};
}
UnitNames spellings_of(Voltage) {
  return {"415V", 1, {{"V", 1}, {"kV", 1e3}, {"VAC", 1}}};
}
// clang-format on

// The number, and its unit whatever the spaces, degree signs and raised digits.
std::pair<double, UnitName> read_amount(std::string_view text, const UnitNames& spellings) {
  static const Regex adornments(R"((?i) |°|º|deg|\^|(?<=[mt])(?:²(*:2)|³(*:3)))");
  const auto [number, unit] = read_written(text, spellings.example);
  return {number, spellings.require(adornments.replace(unit), text)};
}

double in_base_unit(std::string_view text, const UnitNames& spellings) {
  const auto [number, unit] = read_amount(text, spellings);
  return number * unit.scale;
}

// Feet and inches are two terms.
template <typename A>
double sum_of_terms(std::string_view text, const UnitNames& spellings) {
  const std::size_t feet = std::is_same_v<A, Length> ? std::min(text.find("ft"), text.find('\'')) : text.npos;
  const std::size_t inches = text.find_first_of("0123456789", feet);
  if (inches == text.npos) return in_base_unit(text, spellings);
  return in_base_unit(text.substr(0, inches), spellings) + in_base_unit(text.substr(inches), spellings);
}

}  // namespace

Temperature parse_temperature(std::string_view text) {
  const auto [number, unit] =
      read_amount(text, {"30C or 86F", 0, {{"C", 1}, {"F", kFahrenheitDegree}, {"K", 1}}});
  const double freezing = unit.name == "F" ? 32 : unit.name == "K" ? 273.15 : 0;
  const double celsius = (number - freezing) * unit.scale;
  if (celsius < -90 || celsius > 150) throw InputError("{} is out of range; give -90C to 150C", quote(text));
  return {celsius};
}

template <typename A>
A parse_amount(std::string_view text) {
  const UnitNames spellings = spellings_of(A());
  const double value = sum_of_terms<A>(text, spellings);
  if (value <= 0) throw InputError("{} must be above zero; write it like {}", quote(text), spellings.example);
  if (value < 1e-9 || value > 1e9) {
    throw InputError("{} is out of range; write it like {}", quote(text), spellings.example);
  }
  return A(value);
}

std::string show(Temperature temperature, UnitSystem units) {
  if (units == UnitSystem::us) return fmt::format("{:.0f} F", temperature.celsius / kFahrenheitDegree + 32);
  return fmt::format("{:.1f} C", temperature.celsius);
}

template <typename Kind>
std::string show(Amount<Kind> amount, UnitSystem units) {
  const UnitNames spellings = spellings_of(amount);
  const UnitName& spelling = spellings.all[units == UnitSystem::us ? spellings.shown - 1 : 0];
  return fmt::format("{} {}", show(amount.value() / spelling.scale), spelling.name);
}

std::string show_floor_load(Pressure load, UnitSystem units) {
  return units == UnitSystem::us ? show(load.value() / kPoundPerSquareFoot) + " psf"
                                 : show(load.value() / kGravity) + " kg/m2";
}

template Kelvins parse_amount(std::string_view);
template Flow parse_amount(std::string_view);
template Pressure parse_amount(std::string_view);
template Mass parse_amount(std::string_view);
template Length parse_amount(std::string_view);
template Current parse_amount(std::string_view);
template Voltage parse_amount(std::string_view);
template std::string show(Kelvins, UnitSystem);
template std::string show(Flow, UnitSystem);
template std::string show(Pressure, UnitSystem);
template std::string show(Mass, UnitSystem);
template std::string show(Length, UnitSystem);
template std::string show(Current, UnitSystem);
template std::string show(Voltage, UnitSystem);

}  // namespace racktwin
