#pragma once

#include "racktwin/model/config_layers.hpp"

namespace racktwin {

// Fills in the sizes of layers that differ from one another, and takes out the blocks that block_configs
// drops.
void plan_sizes(const Config& config, std::vector<LayerPlan>& layers);

void need_every_layer(const Config& config, std::string_view list_key, std::size_t layers);

}  // namespace racktwin
