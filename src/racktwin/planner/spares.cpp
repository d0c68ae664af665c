#include "racktwin/planner/spares.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/placement/placement.hpp"

namespace racktwin {

bool packs_onto_trays(const Layout& layout, const System& system) {
  return system.tray.gpus % layout.gpus() == 0 || layout.gpus() % system.tray.gpus == 0;
}

Deployment with_spares(Deployment core, const System& system, Part part) {
  core.is_apart = part == Part::rack;
  if (core.is_apart) ++core.replicas;
  if (part != Part::tray) return core;
  for (PoolSettings& each : core.pools) {
    const Layout& layout = each.pool.layout;
    each.pool.workers +=
        divide_up(system.tray.gpus, layout.gpus()) + (packs_onto_trays(layout, system) ? 0 : 1);
  }
  return core;
}

std::optional<Deployment> left_after_losing(Deployment deployment, const System& system, Part part) {
  const int size = part == Part::tray ? system.tray.gpus : system.gpus_per_rack();
  const int domain = system.gpus_per_domain();
  const std::vector<Pool> shapes = deployment.shapes();
  // Those that may share the first rack stand for all.
  const int copies =
      deployment.is_apart
          ? 1
          : std::min(deployment.replicas, divide_up(system.gpus_per_rack(), deployment.gpus_per_replica()));
  const std::vector<int> domains(divide_up(gpus_spanned(shapes, copies, domain), domain), domain);
  std::map<int, std::vector<std::set<int>>> workers_on;  // by part and pool
  for (const Seat& seat : seat_workers(shapes, domains, domain, copies)) {
    const int first = seat.domain * domain + seat.first;
    for (int at = first / size; at <= (first + seat.gpus - 1) / size; ++at)
      workers_on.try_emplace(at, shapes.size()).first->second[seat.pool].insert(seat.worker);
  }
  const auto harm = [&](const auto& entry) {
    double worst = 0;
    for (std::size_t pool = 0; pool < shapes.size(); ++pool)
      worst = std::max(worst, static_cast<double>(entry.second[pool].size()) / shapes[pool].workers);
    return worst;
  };
  const auto& worst = *std::ranges::max_element(workers_on, {}, harm);
  if (harm(worst) >= 1) {
    deployment.replicas -= static_cast<int>(harm(worst));
    return deployment.replicas > 0 ? std::optional(deployment) : std::nullopt;
  }
  // Replicas share the load evenly, so the one that is hit stands for all.
  for (std::size_t pool = 0; pool < shapes.size(); ++pool)
    deployment.pools[pool].pool.workers -= static_cast<int>(worst.second[pool].size());
  return deployment;
}

}  // namespace racktwin
