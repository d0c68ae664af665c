#include "racktwin/core/plant_units.hpp"

#include <algorithm>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin {
namespace {

constexpr double kPound = 0.45359237;
constexpr double kInch = 0.0254;
constexpr double kFoot = 12 * kInch;
constexpr double kGallonPerMinute = 231 * kInch * kInch * kInch / 60;
constexpr double kPoundPerSquareFoot = kPound * kGravity / (kFoot * kFoot);
constexpr double kFahrenheitDegree = 5.0 / 9;

struct Spelling {
  std::string_view name;
  double scale;
};

// The first is printed in metric and the second in US units.
struct Spellings {
  std::string_view example;
  std::vector<Spelling> all;
};

// clang-format off
Spellings spellings_of(Kelvins) {
  return {"4K or 7F", {{"K", 1}, {"F", kFahrenheitDegree}, {"C", 1}}};
}
Spellings spellings_of(Flow) {
  return {"120L/min or 32gpm", {{"L/min", 1e-3 / 60}, {"gpm", kGallonPerMinute}, {"lpm", 1e-3 / 60}, {"L/s", 1e-3},
      {"L/h", 1e-3 / 3600}, {"m3/h", 1 / 3600.0}, {"m3/s", 1}, {"gal/min", kGallonPerMinute}}};
}
Spellings spellings_of(Pressure) {
  return {"115kPa, 17psi, 1200kg/m2 or 250psf", {{"kPa", 1e3}, {"psi", 144 * kPoundPerSquareFoot}, {"Pa", 1}, {"bar", 1e5},
      {"psid", 144 * kPoundPerSquareFoot}, {"kN/m2", 1e3}, {"kg/m2", kGravity}, {"psf", kPoundPerSquareFoot},
      {"lb/ft2", kPoundPerSquareFoot}, {"lbs/ft2", kPoundPerSquareFoot}, {"lb/sqft", kPoundPerSquareFoot}}};
}
Spellings spellings_of(Mass) {
  return {"1360kg or 3000lb", {{"kg", 1}, {"lb", kPound}, {"lbs", kPound}, {"lbf", kPound}, {"t", 1e3}, {"kN", 1e3 / kGravity}}};
}
Spellings spellings_of(Length) {
  return {"2.3m, 90in or 7ft 6in", {{"m", 1}, {"in", kInch}, {"mm", 1e-3}, {"cm", 1e-2}, {"ft", kFoot}, {"\"", kInch}, {"'", kFoot}}};
}
Spellings spellings_of(Current) {
  return {"60A", {{"A", 1}, {"A", 1}, {"kA", 1e3}, {"amps", 1}}};
}
Spellings spellings_of(Voltage) {
  return {"415V", {{"V", 1}, {"V", 1}, {"kV", 1e3}, {"VAC", 1}}};
}
// clang-format on

struct PlantAmount {
  double number;
  std::string unit;  // in lower case, without spaces, degree signs or raised digits
};

PlantAmount read_amount(std::string_view typed, std::string_view example) {
  constexpr std::size_t kLongest = 100;
  const std::string plain = plain_marks(typed);
  const std::string_view text = trim(plain);
  if (text.size() > kLongest) throw InputError("{} is too long; write it like {}", quote(text), example);
  const std::size_t end = std::min(text.find_first_not_of("+-0123456789.,_e"), text.size());
  std::string unit = lower_case(text.substr(end));
  using Swap = std::pair<std::string_view, std::string_view>;
  for (const auto& [from, to] :
       {Swap{" ", ""}, {"°", ""}, {"º", ""}, {"deg", ""}, {"^", ""}, {"²", "2"}, {"³", "3"}}) {
    for (auto at = unit.find(from); at != std::string::npos; at = unit.find(from))
      unit.replace(at, from.size(), to);
  }
  double number = 0;
  try {
    number = parse_number(text.substr(0, end));
  } catch (const InputError&) {
    throw InputError("{} is not a number; write it like {}", quote(text), example);
  }
  if (unit.empty()) throw InputError("{} has no unit; write it like {}", quote(text), example);
  return {number, unit};
}

double in_base_unit(std::string_view text, const Spellings& spellings) {
  const PlantAmount written = read_amount(text, spellings.example);
  for (const Spelling& spelling : spellings.all) {
    if (written.unit == lower_case(spelling.name)) return written.number * spelling.scale;
  }
  throw InputError("{} has an unknown unit; write it like {}", quote(text), spellings.example);
}

// Feet and inches are two terms.
template <typename A>
double sum_of_terms(std::string_view text, const Spellings& spellings) {
  const std::size_t feet = std::is_same_v<A, Length> ? std::min(text.find("ft"), text.find('\'')) : text.npos;
  const std::size_t inches = text.find_first_of("0123456789", feet);
  if (inches == text.npos) return in_base_unit(text, spellings);
  return in_base_unit(text.substr(0, inches), spellings) + in_base_unit(text.substr(inches), spellings);
}

}  // namespace

Temperature parse_temperature(std::string_view text) {
  constexpr std::string_view kExample = "30C or 86F";
  const auto [number, unit] = read_amount(text, kExample);
  if (unit != "c" && unit != "f" && unit != "k") {
    throw InputError("{} has an unknown unit; write it like {}", quote(text), kExample);
  }
  double celsius = number;
  if (unit == "f") celsius = (number - 32) * kFahrenheitDegree;
  if (unit == "k") celsius = number - 273.15;
  if (celsius < -90 || celsius > 150) throw InputError("{} is out of range; give -90C to 150C", quote(text));
  return {celsius};
}

template <typename A>
A parse_amount(std::string_view text) {
  const Spellings spellings = spellings_of(A());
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
  const Spelling spelling = spellings_of(amount).all[units == UnitSystem::us ? 1 : 0];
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
