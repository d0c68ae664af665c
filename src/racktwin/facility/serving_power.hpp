#pragma once

#include "racktwin/serving/measurement.hpp"

namespace racktwin {

// The mean power at the wall of the GPUs in use, with their share of hosts, switches and conversion losses.
Watts serving_power(const Fleet& fleet, const Measurement& measurement);

// For a result's list of assumptions.
inline constexpr const char* kPowerAssumption =
    "power is a first model, not fitted: GPUs draw by their use of arithmetic and HBM, all else its rated "
    "power";

}  // namespace racktwin
