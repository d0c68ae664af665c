#include "racktwin/calibration/error_summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace racktwin {

double quantile_of(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

ErrorSummary summarise_errors(std::vector<double> errors) {
  if (errors.empty()) return {};
  const double bias = quantile_of(errors, 0.5);
  for (double& error : errors) error = std::abs(error);
  const auto rows = static_cast<int>(errors.size());
  return {rows, quantile_of(errors, 0.5), std::accumulate(errors.begin(), errors.end(), 0.0) / rows,
          quantile_of(errors, 0.9), bias};
}

}  // namespace racktwin
