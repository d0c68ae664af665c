#include "racktwin/facility/plant_parts.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"

namespace racktwin {

int Sharing::count_in(int cluster_racks) const {
  return divide_up(cluster_racks, racks) * each;
}

int Sharing::count_serving(int rack, const std::vector<int>& parts) const {
  return static_cast<int>(
      std::ranges::count_if(parts, [&](int part) { return part / each == rack / racks; }));
}

void Sharing::check(int part, int cluster_racks) const {
  const int parts = count_in(cluster_racks);
  if (part >= parts) throw InputError("the cluster has {} of these; give 0 to {}", parts, parts - 1);
}

Sharing sharing_of(FaultKind kind, const System& system, const RackDesign& design) {
  if (kind == FaultKind::shelf) {
    if (design.power.shelves == 0)
      throw InputError("{} has no power shelves; fail a tray, which is a server", system.name);
    return {design.power.shelves, 1};
  }
  if (!design.liquid)
    throw InputError("{} is air cooled and has no {}; fail a tray or a gpu", system.name, name_of(kind));
  return {kind == FaultKind::pump ? design.liquid->cdu.pumps : 1, design.liquid->cdu.racks};
}

CoolingState cooling_state(const RackDesign& design, const Health& health, int rack) {
  if (!design.liquid) return {};
  const Cdu& cdu = design.liquid->cdu;
  return {Sharing{cdu.pumps, cdu.racks}.count_serving(rack, health.pumps),
          Sharing{1, cdu.racks}.count_serving(rack, health.cdus) > 0};
}

}  // namespace racktwin
