#pragma once

#include "cli/flags.hpp"
#include "racktwin/api/serving_result.hpp"

namespace racktwin::cli {

void declare_failure_rates(Flags& flags, std::string& rates);

// What happened when. Nothing for a run without timed faults.
void print_faults(const ServingResult& result);

}  // namespace racktwin::cli
