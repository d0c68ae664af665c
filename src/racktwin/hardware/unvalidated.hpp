#pragma once

#include <string>
#include <vector>

#include "racktwin/hardware/system.hpp"

namespace racktwin {

// Whether nothing was measured on a system, which its file says by marking `gpu.kernels` as assumed.
bool is_unvalidated(const System& system);

// If so, puts a line that says it at the head of a result's assumptions, once.
void mark_unvalidated(std::vector<std::string>& assumptions, const System& system);

}  // namespace racktwin
