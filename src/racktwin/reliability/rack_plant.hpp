#pragma once

#include <memory>

#include "racktwin/reliability/fault_controller.hpp"

namespace racktwin {

enum class PlantScope { faulty_racks, every_rack };

// Joins facility/'s racks to the scenario's faults. Null where that leaves no rack to watch. Throws
// InputError for a part that the cluster lacks. Adds the guesses that it rests on to `assumptions`.
std::unique_ptr<Plant> make_rack_plant(const System& system, const FaultScenario& scenario,
                                       std::vector<std::string>& assumptions,
                                       PlantScope scope = PlantScope::faulty_racks);

}  // namespace racktwin
