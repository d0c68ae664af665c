#pragma once

#include <map>

#include "racktwin/model/blocks.hpp"
#include "racktwin/model/config_layers.hpp"

// The blocks that mix tokens. `config` is a TextKeys', under the layer's own sizes.
namespace racktwin {

// Of any kind.
BlockShape read_attention_block(const Config& config, const LayerPlan& layer, int hidden);
Recurrent read_recurrent_block(const Config& config, int hidden);

// `keys` gives the config's name for each field that can be flawed.
void refuse_flaw(const Config& config, const BlockShape& shape,
                 const std::map<std::string_view, std::string_view>& keys);

}  // namespace racktwin
