#pragma once

#include <array>

#include "racktwin/core/units.hpp"
#include "racktwin/sharding/program.hpp"

namespace racktwin {

// The time of one batch through every stage, or a sum of such times.
struct StepTime {
  std::array<Seconds, kWorkKinds> by_work{};
  Seconds host;  // the GPU waits for the host
  Seconds slowest_stage;
  // What the bytes, the arithmetic and the transfers would each take alone at peak rate.
  Seconds memory_bound;
  Seconds arithmetic_bound;
  Seconds wire_bound;
  // The part of the GPU's time that kernels and messages of no size would take.
  Seconds fixed;

  Seconds& operator[](Work work) { return by_work[static_cast<std::size_t>(work)]; }
  Seconds operator[](Work work) const { return by_work[static_cast<std::size_t>(work)]; }

  Seconds total() const {
    Seconds sum = host;
    for (const Seconds part : by_work) sum += part;
    return sum;
  }

  void add(const StepTime& other, double times = 1) {
    for (std::size_t work = 0; work < kWorkKinds; ++work) by_work[work] += other.by_work[work] * times;
    host += other.host * times;
    slowest_stage += other.slowest_stage * times;
    memory_bound += other.memory_bound * times;
    arithmetic_bound += other.arithmetic_bound * times;
    wire_bound += other.wire_bound * times;
    fixed += other.fixed * times;
  }
};

}  // namespace racktwin
