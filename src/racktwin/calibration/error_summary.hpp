#pragma once

#include <vector>

namespace racktwin {

// Of predicted / measured - 1.
struct ErrorSummary {
  int rows = 0;
  double median = 0;  // of its size
  double mean = 0;
  double p90 = 0;
  double bias = 0;  // its median, with its sign
};

ErrorSummary summarise_errors(std::vector<double> errors);

// Interpolated between neighbours. Zero for no values.
double quantile_of(std::vector<double> values, double share);

}  // namespace racktwin
