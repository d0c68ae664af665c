#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace racktwin {

template <typename Whole>
constexpr Whole divide_up(Whole value, Whole divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Whole>
constexpr Whole round_up(Whole value, Whole multiple) {
  return divide_up(value, multiple) * multiple;
}

// Linear between neighbours, as NumPy's default. `values` is not empty and `share` is in [0, 1].
inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const double above = values[std::min(below + 1, values.size() - 1)];
  return values[below] + (place - static_cast<double>(below)) * (above - values[below]);
}

}  // namespace racktwin
