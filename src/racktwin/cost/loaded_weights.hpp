#pragma once

#include "racktwin/cost/memory_rules.hpp"
#include "racktwin/sharding/program.hpp"

namespace racktwin {

// A rank's weights once an engine has padded, widened and copied them for its kernels.
struct LoadedWeights {
  Bytes elements;
  Bytes scales;
};

LoadedWeights loaded_weights(const Program& program, const WeightLayout& layout);

}  // namespace racktwin
