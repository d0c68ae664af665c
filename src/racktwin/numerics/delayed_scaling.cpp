#include "racktwin/numerics/delayed_scaling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "racktwin/core/error.hpp"
#include "racktwin/numerics/bands.hpp"

namespace racktwin {

DelayedScaling::DelayedScaling(Element element, std::size_t history, int margin)
    : element_(element), margin_(margin), history_(history) {
  if (history == 0) throw InputError("delayed scaling needs a history of at least one step");
}

void DelayedScaling::round_trip(Matrix values) const {
  const float inverse = 1 / scale_;
  for_each_band(values.rows, values.columns, [&](std::size_t first, std::size_t end) {
    std::vector<std::uint8_t> codes(packed_bytes(element_, values.columns));
    for (std::size_t row = first; row < end; ++row) {
      encode(element_, values.row(row), codes.data(), {&scale_});
      decode(element_, codes.data(), values.row(row), {&inverse});
    }
  });
}

void DelayedScaling::record(float amax) {
  history_[oldest_] = amax;
  oldest_ = (oldest_ + 1) % history_.size();
  const float most = largest_magnitude(history_);
  if (most == 0 || !std::isfinite(most)) return;
  scale_ = std::min(std::ldexp(traits(element_).largest / most, -margin_), std::numeric_limits<float>::max());
}

}  // namespace racktwin
