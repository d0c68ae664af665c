#include "racktwin/api/budget.hpp"

#include "racktwin/core/error.hpp"

namespace racktwin {

std::optional<int> Budget::on(const System& system) const {
  if (gpus && racks) throw InputError("--gpus and --racks both set the budget; give one");
  if (!racks) return gpus;
  const int most_racks = kMostGpus / system.gpus_per_rack();
  if (*racks > most_racks) throw InputError("--racks: {} is out of range; give 1 to {}", *racks, most_racks);
  return *racks * system.gpus_per_rack();
}

}  // namespace racktwin
