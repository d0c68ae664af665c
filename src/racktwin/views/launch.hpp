#pragma once

#include "racktwin/questions/launch_import.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {

// What was read from a launch. Nothing without one.
void add_launch(Json& json, const std::optional<ImportResult>& read);
void print_launch(Report& out, const std::optional<ImportResult>& read);

}  // namespace racktwin
