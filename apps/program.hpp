#pragma once

#include "racktwin/entry/command.hpp"

namespace racktwin {

// The commands that answer, and the server's.
const std::vector<Command>& all_commands();

}  // namespace racktwin
