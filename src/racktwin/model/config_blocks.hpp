#pragma once

#include "racktwin/model/config.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// Fills in the blocks and draft blocks of a model that has its hidden width. `config` is a TextKeys'.
void read_blocks(const Config& config, Model& model);

}  // namespace racktwin
