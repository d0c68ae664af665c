#pragma once

#include "racktwin/core/plant_units.hpp"
#include "racktwin/core/units.hpp"

namespace racktwin {

// In SI units.
struct Fluid {
  double density;
  double specific_heat;
  double conductivity;
  double viscosity;

  // W/K
  double capacity_rate(Flow flow) const { return flow.value() * density * specific_heat; }
  Flow flow_for(Watts heat, Kelvins rise) const {
    return Flow(heat.value() / (density * specific_heat * rise.value()));
  }
};

inline constexpr Fluid kWater{995.7, 4180, 0.615, 0.797e-3};  // at 30 C

// Propylene glycol, 25% by volume. Outside 10 to 70 C it takes the nearer end's properties.
Fluid pg25(Temperature temperature);

// The heat passed over the most that could be, in counterflow. All three are in W/K.
double counterflow_effectiveness(double conductance, double one_rate, double other_rate);
// Its inverse.
double counterflow_conductance(double effectiveness, double one_rate, double other_rate);

// Magnus' formula.
Temperature dew_point(Temperature air, double relative_humidity);

}  // namespace racktwin
