#include "racktwin/commands/fleet_racks.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {

int kind_of(std::vector<FleetRacks>& all, const std::string& name, const MachineChoice& machine,
            const std::vector<std::string>& others, Loader& loader) {
  const System system = resolve_system(loader.system(name), machine, others);
  const auto key = [](const System& each) {
    return std::tuple(each.name, each.gpus_per_domain(), each.price.per_gpu);
  };
  const auto found =
      std::ranges::find(all, key(system), [&](const FleetRacks& each) { return key(each.system); });
  if (found != all.end()) return static_cast<int>(found - all.begin());
  const int domain = system.gpus_per_domain(), rack = system.gpus_per_rack();
  all.push_back({name,
                 system,
                 {domain, domain < rack ? rack / domain * domain : rack, system.tray.gpus,
                  system.price.per_gpu * rack}});
  return static_cast<int>(all.size()) - 1;
}

std::vector<int> given_racks(std::span<const FleetRacks> all, std::span<const GivenRacks> racks) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const FleetRacks& each : all) names.push_back(each.system.name);
  std::vector<int> counts(names.size());
  for (const GivenRacks& given : racks) {
    if (given.system.empty() && names.size() > 1)
      throw InputError("--racks: the fleet has several kinds of rack; give each its own, as in --racks {}={}",
                       names.front(), given.racks);
    const std::size_t kind = given.system.empty() ? 0 : with_origin("--racks", [&] {
      return find_name("system", given.system, names);
    });
    if (std::ranges::count(names, names[kind]) > 1)
      throw InputError(
          "--racks: services give {} different prices or domains; set those once, at the top of the file",
          names[kind]);
    const fleet::RackKind& own = all[kind].kind;
    if (own.survives == Part::rack && given.racks <= divide_up(own.seats_per_domain, own.seats_per_rack))
      throw Infeasible("--racks {} is no more than the spares of --survive rack; raise it", given.racks);
    counts[kind] = given.racks;
  }
  return counts;
}

int seats_fed(const System& system, Watts rack_power, Watts hottest) {
  const Watts idle = fleet::idle_power_per_gpu(system);
  const int gpus = system.gpus_per_rack();
  const int unit = system.gpus_per_domain() < gpus ? system.gpus_per_domain() : system.tray.gpus;
  const double fed = (rack_power - idle * gpus) / std::max(hottest - idle, Watts(1));
  return static_cast<int>(std::min<double>(fed, gpus)) / unit * unit;
}

bool limit_seats(FleetRacks& racks, Watts rack_power, Watts hottest) {
  const System& system = racks.system;
  const int seats = seats_fed(system, rack_power, hottest);
  if (seats <= 0)
    throw Infeasible("--rack-power {} feeds no work on {}, whose rack idles at {}; raise it",
                     show(rack_power), system.name,
                     show(fleet::idle_power_per_gpu(system) * system.gpus_per_rack()));
  fleet::RackKind& kind = racks.kind;
  if (seats >= kind.seats_per_rack) return false;
  if (system.gpus_per_domain() >= system.gpus_per_rack())
    kind.seats_per_domain = kind.seats_per_domain / kind.seats_per_rack * seats;
  kind.seats_per_rack = seats;
  return true;
}

}  // namespace racktwin
