#pragma once

#include "racktwin/facility/coolant.hpp"
#include "racktwin/facility/rack_power.hpp"

// One rack's share of a coolant loop.
//   rack:       drop = reference drop * (flow / reference flow)^2
//   pumps:      head = rated head * (2 - (flow per pump / rated flow per pump)^2)
//   exchanger:  counterflow, with the conductance that the CDU's rating implies
//   cold plate: a plate of one temperature, whose film coefficient goes as k Re^1/2 Pr^1/3
namespace racktwin {

struct CoolingLoop {
  LiquidDesign liquid;
  ThermalLimits thermal;
  int gpus = 0;
  Temperature supply;  // the set point, which the CDU holds if it can
  Temperature facility_supply;
  Flow facility_flow;
  Flow wanted_flow;

  // `open_share` of the trays' branches are not valved off.
  Pressure pressure_drop(Flow flow, double open_share = 1) const;
  Flow most_flow(int pumps, double open_share = 1) const;
  // W/K: the most heat that the CDU takes, for each kelvin that the return lies above the facility's supply.
  double exchange_rate(Flow flow) const;
  // W/K: from one GPU's junction to the supply.
  double gpu_conductance(Flow flow) const;
  // At a steady heat and flow.
  Kelvins rise(Watts heat, Flow flow) const;
  Kelvins least_approach(Watts heat, Flow flow) const;
  Fluid coolant() const;
};

// For a liquid-cooled design. The flow is set for `heat`, and the facility's water is colder than
// the supply by twice the CDU's rated approach.
CoolingLoop cooling_loop(const System& system, const RackDesign& design, Temperature supply, Watts heat);

}  // namespace racktwin
