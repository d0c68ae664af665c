#pragma once

#include "racktwin/options/schema.hpp"
#include "racktwin/planner/spares.hpp"

// What `plan` and `fleet` keep in reserve: load to spare, and spare parts.
namespace racktwin {

// Unlike a fraction, it may pass 100%. It must then be a percentage, since a bare 20 may mean either.
double parse_share(std::string_view text);
std::function<double(const std::string&)> share_within(double least, double most);
std::string written_share(double share);

Part parse_failing_part(std::string_view name);

}  // namespace racktwin
