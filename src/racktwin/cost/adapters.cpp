#include "racktwin/cost/adapters.hpp"

#include <algorithm>
#include <array>

namespace racktwin {

bool takes_adapters(const Op& op) {
  constexpr std::array kLeftAlone = {Role::index_query, Role::index_key, Role::shared_gate, Role::lookup_gate,
                                     Role::lookup_output};
  return std::holds_alternative<Linear>(op.action) && op.work == Work::projections &&
         std::ranges::count(kLeftAlone, op.weights.front().role) == 0;
}

Bytes adapter_bytes(const Program& program, int rank) {
  double sides = 0;
  for (const Segment& segment : program.forward.segments) {
    for (const Op& op : segment.ops) {
      if (!takes_adapters(op)) continue;
      for (const WeightSlice& slice : op.weights)
        sides += 1.0 * segment.repeats * (slice.inputs.size() + slice.outputs.size());
    }
  }
  return sides * rank * bytes_per_element(Format::bf16);
}

}  // namespace racktwin
