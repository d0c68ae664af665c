#pragma once

#include <string>

#include "racktwin/workload/workload.hpp"

namespace racktwin {

// A built-in name or a TOML file.
Workload load_workload(const std::string& name_or_path);

// As a length, of at most kMostTurns.
LengthRange parse_turns(std::string_view text);

}  // namespace racktwin
