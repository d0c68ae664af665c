#pragma once

#include <string>

#include "racktwin/model/model.hpp"

namespace racktwin {

// A Hugging Face config.json, with the hf_quant_config.json beside it. The model is left unnamed.
Model read_config_model(const std::string& path);

}  // namespace racktwin
