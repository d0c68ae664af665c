#pragma once

#include <functional>
#include <span>
#include <vector>

namespace racktwin {

struct Unknown {
  double start;
  double least;
  double most;
};

struct FitOptions {
  int most_iterations = 40;
  // Residuals well above this count by their size and not its square, so outliers do not steer the fit.
  double outlier_scale = 0.05;
  // The finite-difference step, as a share of each value. Widen it for a noisy function.
  double probe = 1e-4;
};

// The same number of residuals for any values, such as log(predicted / measured) for each row.
using Residuals = std::function<std::vector<double>(std::span<const double> values)>;

// Levenberg-Marquardt within the bounds, under a soft-L1 loss.
std::vector<double> fit_least_squares(std::span<const Unknown> unknowns, const Residuals& residuals,
                                      const FitOptions& options = {});

// Solves matrix * x = right, for a symmetric positive definite matrix stored by rows.
std::vector<double> solve_symmetric(std::span<const double> matrix, std::span<const double> right);

}  // namespace racktwin
