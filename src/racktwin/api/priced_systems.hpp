#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/hardware/system.hpp"

namespace racktwin {

// Loads systems, with the prices of --gpu-hour-price in place of their own. `origin` is where the names came
// from.
std::vector<System> priced_systems(const std::vector<std::string>& names,
                                   const std::map<std::string, DollarsPerSecond>& prices,
                                   std::string_view origin = "--system");

}  // namespace racktwin
