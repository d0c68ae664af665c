#pragma once

#include <memory>

#include "racktwin/reliability/fault_supervisor.hpp"

namespace racktwin {

// Joins facility/'s racks to the scenario's faults. Null where none is of a pump, a CDU or a shelf. Throws
// InputError for a part that the cluster lacks. Adds the guesses that it rests on to `assumptions`.
std::unique_ptr<Plant> make_rack_plant(const System& system, const FaultScenario& scenario,
                                       std::vector<std::string>& assumptions);

}  // namespace racktwin
