#pragma once

#include <array>
#include <optional>

#include "racktwin/hardware/system.hpp"
#include "racktwin/serving/deployment.hpp"

namespace racktwin {

// What may fail.
enum class Part { none, tray, rack };
inline constexpr std::array kPartNames = {"none", "tray", "rack"};
inline const char* name_of(Part part) {
  return kPartNames[static_cast<std::size_t>(part)];
}

// Whether such workers fill trays, with none that straddles two.
bool packs_onto_trays(const Layout& layout, const System& system);

// Enough more that `core` is left when any one such part fails: a tray's workers in each pool, or another
// replica.
Deployment with_spares(Deployment core, const System& system, Part part);

// What still serves once the worst such part has failed, and before any worker restarts. Empty if nothing
// does.
std::optional<Deployment> left_after_losing(Deployment deployment, const System& system, Part part);

}  // namespace racktwin
