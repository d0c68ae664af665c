#pragma once

#include <string_view>

#include "racktwin/core/units.hpp"

namespace racktwin {

// time >= floor + passes + max(memory_bound, arithmetic_bound), for every shape.
struct KernelCost {
  Seconds time;
  // The part of `time` that a call of no size takes. An engine hides some of it by fusion and overlap.
  Seconds floor;
  Seconds memory_bound;      // the bytes that must move, at peak HBM bandwidth
  Seconds arithmetic_bound;  // the products that must be made, at the dense peak
  // The part of `time` spent in side kernels that quantise, copy or permute activations. It grows with the
  // tokens, and an engine may fuse some of it away.
  Seconds passes;
  // Empty where this kernel was measured; otherwise what stands in for it. Lives as long as the Kernels.
  std::string_view assumption;
};

}  // namespace racktwin
