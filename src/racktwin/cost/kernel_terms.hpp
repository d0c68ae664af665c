#pragma once

#include <algorithm>

#include "racktwin/cost/kernel_formulas.hpp"

// What the formulas are made of.
namespace racktwin::kernel_terms {

inline constexpr Bytes kActivation{2};  // BF16
inline constexpr Flops kMultiplyAdd{2};

// Two limits that overlap imperfectly. A softness of 0 gives the larger; 1 gives their sum where they are
// equal. It never falls as either grows.
inline Seconds meet(Seconds a, Seconds b, double softness) {
  const double larger = std::max(a.value(), b.value());
  const double smaller = std::min(a.value(), b.value());
  return Seconds(smaller > 0 ? larger + smaller * (softness * (smaller / larger)) : larger);
}

// Rises from 0 to 1, and is half way at `knee`.
inline double ramp(double size, double knee) {
  return size / (size + knee);
}

inline KernelCost cost_of(const Roofline& fit, Seconds work, Seconds memory, Seconds arithmetic,
                          Seconds passes = {}) {
  const Seconds floor = fit.floor_us * kMicrosecond;
  return {floor + passes + work, floor, memory, arithmetic, passes, fit.assumption};
}

inline bool is_empty(const Sequences& batch) {
  return batch.sequences <= 0 || batch.queries <= 0;
}

}  // namespace racktwin::kernel_terms
