#pragma once

#include <compare>
#include <string>
#include <string_view>

// The units of a building's plant, in metric and US spellings. Parsers throw InputError.
namespace racktwin {

// A double in an SI unit that only adds to and divides by its own kind.
template <typename Kind>
class Amount {
 public:
  constexpr Amount() = default;
  constexpr explicit Amount(double value) : value_(value) {}

  constexpr double value() const { return value_; }

  friend constexpr Amount operator+(Amount a, Amount b) { return Amount(a.value_ + b.value_); }
  friend constexpr Amount operator-(Amount a, Amount b) { return Amount(a.value_ - b.value_); }
  friend constexpr Amount operator*(Amount a, double b) { return Amount(a.value_ * b); }
  friend constexpr Amount operator/(Amount a, double b) { return Amount(a.value_ / b); }
  friend constexpr double operator/(Amount a, Amount b) { return a.value_ / b.value_; }
  friend constexpr auto operator<=>(Amount, Amount) = default;

 private:
  double value_ = 0;
};

using Kelvins = Amount<struct TemperatureDifferenceKind>;
using Flow = Amount<struct FlowKind>;          // m^3/s
using Pressure = Amount<struct PressureKind>;  // Pa; a floor's load too
using Mass = Amount<struct MassKind>;          // kg; a weight too
using Length = Amount<struct LengthKind>;
using Current = Amount<struct CurrentKind>;
using Voltage = Amount<struct VoltageKind>;

inline constexpr double kGravity = 9.80665;
inline constexpr Flow kLitrePerMinute{1e-3 / 60};
inline constexpr Pressure kKilopascal{1e3};

// A point on the scale. Two of them differ by Kelvins, and do not add.
struct Temperature {
  double celsius = 0;

  friend constexpr Kelvins operator-(Temperature a, Temperature b) { return Kelvins(a.celsius - b.celsius); }
  friend constexpr Temperature operator+(Temperature a, Kelvins b) { return {a.celsius + b.value()}; }
  friend constexpr Temperature operator-(Temperature a, Kelvins b) { return {a.celsius - b.value()}; }
  friend constexpr auto operator<=>(Temperature, Temperature) = default;
};

// 30C, 86F or 303.15K, between -90 and 150 C.
Temperature parse_temperature(std::string_view text);

// Above zero, with its unit: 4K, 120L/min, 30gpm, 115kPa, 250psf, 3000lb, 2.3m, 7ft 6in, 60A, 415V.
template <typename A>
A parse_amount(std::string_view text);

enum class UnitSystem { metric, us };

std::string show(Temperature temperature, UnitSystem units = UnitSystem::metric);
template <typename Kind>
std::string show(Amount<Kind> amount, UnitSystem units = UnitSystem::metric);
// In kg/m2 or psf.
std::string show_floor_load(Pressure load, UnitSystem units);

}  // namespace racktwin
