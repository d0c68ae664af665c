#include "racktwin/facility/coolant.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace racktwin {
namespace {

// From 10 C in steps of 10 K: CoolProp's fit to ASHRAE's data.
constexpr std::array<Fluid, 7> kPg25 = {{{1027.8, 3888, 0.456, 3.56e-3},
                                         {1023.9, 3913, 0.468, 2.47e-3},
                                         {1019.4, 3938, 0.478, 1.80e-3},
                                         {1014.5, 3962, 0.487, 1.37e-3},
                                         {1009.0, 3987, 0.495, 1.08e-3},
                                         {1003.0, 4012, 0.501, 0.88e-3},
                                         {996.6, 4036, 0.506, 0.74e-3}}};

// Nearer than this, two streams take the balanced exchanger's formula.
constexpr double kBalanced = 1e-6;

}  // namespace

Fluid pg25(Temperature temperature) {
  const double place = std::clamp(temperature.celsius / 10 - 1, 0.0, kPg25.size() - 1.0);
  const std::size_t below = std::min(static_cast<std::size_t>(place), kPg25.size() - 2);
  const auto between = [&](double Fluid::* property) {
    return std::lerp(kPg25[below].*property, kPg25[below + 1].*property, place - static_cast<double>(below));
  };
  return {between(&Fluid::density), between(&Fluid::specific_heat), between(&Fluid::conductivity),
          between(&Fluid::viscosity)};
}

double counterflow_effectiveness(double conductance, double one_rate, double other_rate) {
  const auto [least, most] = std::minmax(one_rate, other_rate);
  if (least <= 0) return 1;
  const double units = conductance / least;
  const double ratio = least / most;
  if (1 - ratio < kBalanced) return units / (1 + units);
  const double decay = std::exp(-units * (1 - ratio));
  return (1 - decay) / (1 - ratio * decay);
}

double counterflow_conductance(double effectiveness, double one_rate, double other_rate) {
  const auto [least, most] = std::minmax(one_rate, other_rate);
  const double ratio = least / most;
  if (1 - ratio < kBalanced) return least * effectiveness / (1 - effectiveness);
  return least * std::log((1 - ratio * effectiveness) / (1 - effectiveness)) / (1 - ratio);
}

Temperature dew_point(Temperature air, double relative_humidity) {
  constexpr double kSlope = 17.62;
  constexpr double kOffset = 243.12;
  const double gamma =
      std::log(std::max(relative_humidity, 1e-3)) + kSlope * air.celsius / (kOffset + air.celsius);
  return {kOffset * gamma / (kSlope - gamma)};
}

}  // namespace racktwin
