#include "racktwin/facility/cooling_loop.hpp"

#include <algorithm>
#include <cmath>

namespace racktwin {
namespace {

// Assumed: a pump's head at no flow, over its rated head.
constexpr double kShutOffHead = 2;
// The coolant's mean temperature where the reference figures and a CDU's rating hold.
constexpr Temperature kReferenceCoolant{45};
// A supply too warm for the design return still gets a finite flow.
constexpr Kelvins kLeastRise{2};

// The film coefficient, but for the geometry.
double film(const Fluid& fluid, Flow flow) {
  const double prandtl = fluid.viscosity * fluid.specific_heat / fluid.conductivity;
  return fluid.conductivity * std::sqrt(flow.value() * fluid.density / fluid.viscosity) * std::cbrt(prandtl);
}

double exchanger_conductance(const Cdu& cdu) {
  const double coolant = pg25(kReferenceCoolant).capacity_rate(cdu.rated_flow);
  const double water = kWater.capacity_rate(cdu.rated_flow);
  const double rise = cdu.rated_heat.value() / coolant;
  return counterflow_conductance(rise / (rise + cdu.rated_approach.value()), coolant, water);
}

}  // namespace

Fluid CoolingLoop::coolant() const {
  return pg25(supply + (liquid.design_return - supply) / 2);
}

Pressure CoolingLoop::pressure_drop(Flow flow, double open_share) const {
  const double ratio = flow / liquid.reference_flow / open_share;
  return liquid.reference_drop * (ratio * ratio);
}

Flow CoolingLoop::most_flow(int pumps, double open_share) const {
  if (pumps <= 0) return {};
  const Cdu& cdu = liquid.cdu;
  const Flow rated = cdu.rated_flow * pumps / std::max(1, cdu.pumps - 1) / cdu.racks;
  return rated *
         std::sqrt(kShutOffHead / (kShutOffHead - 1 + pressure_drop(rated, open_share) / cdu.rated_head));
}

double CoolingLoop::exchange_rate(Flow flow) const {
  const double rack = coolant().capacity_rate(flow);
  const double water = kWater.capacity_rate(facility_flow);
  return std::min(rack, water) *
         counterflow_effectiveness(exchanger_conductance(liquid.cdu) / liquid.cdu.racks, rack, water);
}

double CoolingLoop::gpu_conductance(Flow flow) const {
  if (flow <= Flow()) return 0;
  const Fluid fluid = coolant();
  const double film_ratio = film(pg25(kReferenceCoolant), liquid.reference_flow) / film(fluid, flow);
  const double resistance =
      thermal.junction_k_per_w * (1 - liquid.film_share + liquid.film_share * film_ratio);
  const double rate = fluid.capacity_rate(flow) / gpus;
  return -rate * std::expm1(-1 / (resistance * rate));
}

Kelvins CoolingLoop::rise(Watts heat, Flow flow) const {
  return Kelvins(heat.value() / coolant().capacity_rate(flow));
}

Kelvins CoolingLoop::least_approach(Watts heat, Flow flow) const {
  return Kelvins(heat.value() / exchange_rate(flow)) - rise(heat, flow);
}

CoolingLoop cooling_loop(const System& system, const RackDesign& design, Temperature supply, Watts heat) {
  const LiquidDesign& liquid = design.liquid.value();
  CoolingLoop loop{.liquid = liquid,
                   .thermal = design.thermal,
                   .gpus = system.gpus_per_rack(),
                   .supply = supply,
                   .facility_supply = supply - liquid.cdu.rated_approach * 2,
                   .facility_flow = liquid.cdu.rated_flow / liquid.cdu.racks};
  loop.wanted_flow = loop.coolant().flow_for(heat, std::max(kLeastRise, liquid.design_return - supply));
  return loop;
}

}  // namespace racktwin
