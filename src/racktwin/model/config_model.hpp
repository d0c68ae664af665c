#pragma once

#include <string>

#include "racktwin/model/model.hpp"

namespace racktwin {

// A Hugging Face config.json, with the files beside it. For some models only `name` says what they are for.
Model read_config_model(const std::string& path, const std::string& name);

}  // namespace racktwin
