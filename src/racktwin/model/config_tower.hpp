#pragma once

#include <string>

#include "racktwin/model/config.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// Sets `model.vision` from the whole of a config.json, and from the processor's files if `folder` is not
// empty. A tower that is not understood is left out, and the model's assumptions say why.
void read_tower(const Config& outer, const std::string& folder, Model& model);

}  // namespace racktwin
