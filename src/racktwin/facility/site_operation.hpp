#pragma once

#include "racktwin/facility/rack_state.hpp"
#include "racktwin/facility/site.hpp"
#include "racktwin/hardware/health.hpp"

// How racks would run in a site, with assumptions in place of what it does not state.
namespace racktwin {

struct FaultedRack {
  int index = 0;
  RackFaults faults;
  RackState state;
};

struct SiteOperation {
  System system;
  RackDesign design;  // with the site's CDU
  int racks = 1;
  // One rack at the site's load and cap, before anything throttles it. The checks size for this.
  Watts gpu_power;
  RackPower demand;
  Watts peak;
  std::optional<CoolingLoop> loop;
  RackState healthy;
  std::vector<FaultedRack> faulted;
  PowerSwing swing;
  HeatPlant plant;
  std::optional<Weather> hottest;  // where the site states it
  // The plant under the whole demand.
  PlantDraw design_day, year;
  std::vector<std::string> assumptions;

  // The rack that the faults hit hardest, or a healthy one.
  const RackState& worst() const;
  int gpus_lost() const;
};

// Pumps, CDUs and shelves are numbered from 0 across the site. Throws InputError for one that is not there.
SiteOperation operate_site(const Site& site, const System& system, const Health& health = {});

inline constexpr Kelvins kDewMargin{2};

}  // namespace racktwin
