#pragma once

#include "racktwin/commands/fleet_file.hpp"

namespace racktwin {

// Racks of one system, wiring and price.
struct FleetRacks {
  std::string name;  // or its file
  System system;
  fleet::RackKind kind;
  int count = 0;
  int needed = 0;  // for every service, whatever racks were given

  int gpus() const { return count * system.gpus_per_rack(); }
};

// Its place in `all`, to which it is added if it is new. `others` are the systems that are named beside it.
int kind_of(std::vector<FleetRacks>& all, const std::string& name, const MachineChoice& machine,
            const std::vector<std::string>& others, Loader& loader);

// What --racks gives each kind.
std::vector<int> given_racks(std::span<const FleetRacks> all, std::span<const GivenRacks> racks);

// The GPUs that a rack could feed if each drew `hottest`, while the others idle. 0 or less if it feeds none.
int seats_fed(const System& system, Watts rack_power, Watts hottest);
// Takes away the seats beyond those, and says whether there were any.
bool limit_seats(FleetRacks& racks, Watts rack_power, Watts hottest);

}  // namespace racktwin
