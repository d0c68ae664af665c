#pragma once

#include <optional>
#include <string>

#include "racktwin/numerics/format.hpp"

namespace racktwin::launch {

struct CheckpointName {
  std::string catalog_name;  // empty unless the name is a catalog model's, with at most marks of its format
  std::optional<Format> weights;
};

// What a path or id such as /models/DeepSeek-R1-0528-NVFP4-v2 says of itself.
CheckpointName parse_checkpoint_name(const std::string& path);

}  // namespace racktwin::launch
