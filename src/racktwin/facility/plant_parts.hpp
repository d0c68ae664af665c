#pragma once

#include "racktwin/facility/rack_thermal.hpp"
#include "racktwin/hardware/health.hpp"

// Pumps, CDUs and shelves are numbered across the cluster.
namespace racktwin {

// `each` of them serve a group of `racks`.
struct Sharing {
  int each = 1;
  int racks = 1;

  int count_in(int cluster_racks) const;
  int count_serving(int rack, const std::vector<int>& parts) const;
  // Throws InputError for a part that the cluster lacks.
  void check(int part, int cluster_racks) const;
};

// Throws InputError where the system has no such parts.
Sharing sharing_of(FaultKind kind, const System& system, const RackDesign& design);

CoolingState cooling_state(const RackDesign& design, const Health& health, int rack);

}  // namespace racktwin
