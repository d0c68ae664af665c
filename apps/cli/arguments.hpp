#pragma once

#include <string>
#include <vector>

#include "cli/commands.hpp"

namespace racktwin::cli {

// The values given for one flag. The name is the flag's in any spelling: --max-pp, max_pp, or model for
// MODEL.
struct Option {
  std::string name;
  std::vector<std::string> values;
};

// Empty if it printed the command's help instead.
std::optional<std::vector<Option>> parse_arguments(const DeclaredCommand& declared,
                                                   std::vector<std::string> arguments);

// Gives the options, and then what their `config` file adds, to the flags' setters.
void apply_options(DeclaredCommand& declared, const std::vector<Option>& options);

}  // namespace racktwin::cli
