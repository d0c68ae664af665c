#pragma once

#include "racktwin/sharding/lower.hpp"

namespace racktwin::emulator {

// Throws an InputError unless the emulator computes every block of the model, split in this way.
void require_computable(const Model& model, const Layout& layout = {}, const LoweringOptions& options = {});

}  // namespace racktwin::emulator
