#pragma once

#include <string>

#include "racktwin/model/model.hpp"

namespace racktwin {

// Our own form (docs/models.md): an entry of data/models, or a user's file. Unnamed unless it has `name`.
Model read_toml_model(const std::string& name_or_path);

}  // namespace racktwin
