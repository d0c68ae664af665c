#pragma once

#include "racktwin/api/site_power.hpp"

namespace racktwin::cli {

// A table of caps for each system that has a plan.
void print_site_power(const SitePlanResult& result);

}  // namespace racktwin::cli
