#pragma once

#include "racktwin/model/config.hpp"
#include "racktwin/model/family.hpp"

namespace racktwin {

// Fills `blocks` and `draft_blocks` from a config.json's keys. `hidden` is already set.
void read_blocks(const Config& config, const Family& family, Model& model);

}  // namespace racktwin
