#pragma once

#include <string>

#include "racktwin/workload/workload.hpp"

namespace racktwin {

// For each of a session's own turns.
inline constexpr int kMostSubagentTurns = 100;
inline constexpr double kLeastBurstiness = 1e-3;

// A built-in name or a TOML file.
Workload load_workload(const std::string& name_or_path);
// The file that gives this load, which is drawn and names no other file.
std::string workload_text(const Workload& load);

// As a length, of at most kMostTurns.
LengthRange parse_turns(std::string_view text);

}  // namespace racktwin
