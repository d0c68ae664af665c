#pragma once

#include <yaml-cpp/yaml.h>

#include <string_view>
#include <vector>

namespace racktwin::launch {

inline constexpr int kDeepestYaml = 32;

// Those that are not empty, each a table. Throws InputError, also past the limits on size and nesting.
std::vector<YAML::Node> load_documents(std::string_view text);

}  // namespace racktwin::launch
