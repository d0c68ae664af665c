#pragma once

#include "racktwin/entry/command.hpp"

namespace racktwin {

// Every command that answers and ends, in the order of --help.
const std::vector<Command>& answering_commands();

}  // namespace racktwin
