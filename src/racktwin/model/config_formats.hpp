#pragma once

#include "racktwin/model/config.hpp"
#include "racktwin/model/family.hpp"

// The format of each weight, from a checkpoint's quantisation settings.
namespace racktwin {

// From config.json's dtype, quantization_config and expert_dtype.
void read_formats(const Config& config, const Family::Modules& modules, Model& model);

// From Model Optimizer's settings. What they exclude keeps the format that it has.
void read_modelopt_formats(const Config& settings, const Family::Modules& modules, Model& model);

}  // namespace racktwin
