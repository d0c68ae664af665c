#pragma once

#include <string>
#include <string_view>

#include "racktwin/hardware/system.hpp"

namespace racktwin {

enum class BillingUnit { gpu, node, rack };

BillingUnit parse_billing_unit(std::string_view name);
std::string to_string(BillingUnit unit);

// `gpus`, rounded up to whole units.
int billed_gpus(const System& system, BillingUnit unit, int gpus);

}  // namespace racktwin
