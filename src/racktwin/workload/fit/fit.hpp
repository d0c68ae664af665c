#pragma once

#include <span>

#include "racktwin/workload/sessions.hpp"

namespace racktwin {

// A workload that draws sessions like these, which come one after another. It has no arrivals.
Workload fit_workload(std::span<const Turn> turns);

}  // namespace racktwin
