#pragma once

#include <cstddef>
#include <vector>

#include "racktwin/numerics/element.hpp"
#include "racktwin/numerics/matrix_view.hpp"

namespace racktwin {

// Transformer Engine's FP8 recipe for one tensor: a step is cast with the scale that earlier steps left, so
// a sudden larger value saturates for that step. scale = (largest / max(history)) / 2^margin.
class DelayedScaling {
 public:
  explicit DelayedScaling(Element element = Element::e4m3, std::size_t history = 1024, int margin = 0);

  // What the next step's values are multiplied by before the cast.
  float scale() const { return scale_; }

  // Casts there and back with the present scale. A sharded tensor does this on each rank, and then
  // records the largest magnitude over all of them.
  void round_trip(Matrix values) const;
  // Ends a step. While the history's maximum is zero or not finite, the scale stays.
  void record(float amax);

 private:
  Element element_;
  int margin_;
  std::vector<float> history_;
  std::size_t oldest_ = 0;
  float scale_ = 1;
};

}  // namespace racktwin
