#pragma once

#include <string>

#include "racktwin/io/json.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// Sets `model.vision` from the whole of a config.json, and from the processor's files if `folder` is not
// empty. A tower that is not understood is left out, and the model's assumptions say why.
void read_tower(const Json& config, const std::string& folder, Model& model);

// The model has a tower that `model.vision` does not hold.
bool lacks_its_tower(const Model& model);

}  // namespace racktwin
