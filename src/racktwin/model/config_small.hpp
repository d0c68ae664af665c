#pragma once

#include "racktwin/model/config.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// The weights that the model's blocks leave out: Model::small_parameters. `config` is a TextKeys'.
std::int64_t count_small_parameters(const Config& config, const Model& model);

}  // namespace racktwin
