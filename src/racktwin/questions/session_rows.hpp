#pragma once

#include <string>
#include <utility>
#include <vector>

#include "racktwin/io/table_reader.hpp"

namespace racktwin {

// Whether the row describes a replay of sessions, by what whole prompts were like.
bool describes_sessions(const TableReader& row);

// The options, and their texts, that ask for such sessions and their cache.
std::vector<std::pair<std::string, std::string>> session_options(const TableReader& row, bool is_overloaded);

}  // namespace racktwin
