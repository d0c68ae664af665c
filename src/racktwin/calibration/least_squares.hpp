#pragma once

#include <functional>
#include <span>
#include <vector>

#include "racktwin/io/coefficient.hpp"

namespace racktwin {

// A number that a fit moves, where it lies, from the value that it has.
struct Unknown {
  double* value;
  double least;
  double most;
};

template <typename Set>
std::vector<Unknown> unknowns_of(Set& set, Coefficients<Set> coefficients) {
  std::vector<Unknown> unknowns;
  for (const auto& each : coefficients) unknowns.push_back({&(set.*each.member), each.least, each.most});
  return unknowns;
}

std::vector<double> values_of(std::span<const Unknown> unknowns);
void set_values(std::span<const Unknown> unknowns, std::span<const double> values);

// Under the unknowns' present values, and always as many: such as log(predicted / measured) for each row.
using Residuals = std::function<std::vector<double>()>;

// Levenberg-Marquardt within the bounds, under a soft-L1 loss.
void fit_least_squares(std::span<const Unknown> unknowns, const Residuals& residuals,
                       int most_iterations = 40);

// Solves matrix * x = right, for a symmetric positive definite matrix stored by rows.
std::vector<double> solve_symmetric(std::span<const double> matrix, std::span<const double> right);

}  // namespace racktwin
