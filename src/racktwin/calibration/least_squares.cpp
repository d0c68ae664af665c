#include "racktwin/calibration/least_squares.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "racktwin/core/interrupt.hpp"

namespace racktwin {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// Residuals well above this count by their size and not its square, so outliers do not steer the fit.
constexpr double kSoftL1Scale = 0.05;
// The finite-difference step, as a share of each value.
constexpr double kSlopeStep = 1e-4;

// loss = sum of sqrt(1 + (r / scale)^2) - 1
double loss(const std::vector<double>& residuals) {
  double sum = 0;
  for (const double residual : residuals) sum += std::hypot(1, residual / kSoftL1Scale) - 1;
  return sum;
}

// The Gauss-Newton system at one point, with each row weighted as the loss weights it.
struct NormalEquations {
  MatrixXd curvature;
  VectorXd gradient;
};

NormalEquations linearise(std::span<const Unknown> unknowns, const Residuals& residuals,
                          const std::vector<double>& here) {
  const Index count = std::ssize(unknowns);
  const Eigen::Map<const VectorXd> base(here.data(), std::ssize(here));
  const VectorXd weights = (1 + (base / kSoftL1Scale).array().square()).rsqrt();
  MatrixXd slopes = MatrixXd::Zero(base.size(), count);
  for (Index at = 0; at < count; ++at) {
    const Unknown& unknown = unknowns[at];
    const double value = *unknown.value;
    double step = kSlopeStep * std::max(std::abs(value), 0.05 * (unknown.most - unknown.least));
    if (step == 0) continue;
    if (value + step > unknown.most) step = -step;
    check_interrupt();
    *unknown.value = value + step;
    const std::vector<double> there = residuals();
    *unknown.value = value;
    slopes.col(at) = (Eigen::Map<const VectorXd>(there.data(), base.size()) - base) / step;
    // An unknown that the gradient presses against its bound stays out of this step.
    const double push = slopes.col(at).dot(weights.cwiseProduct(base));
    if ((value <= unknown.least && push > 0) || (value >= unknown.most && push < 0)) slopes.col(at).setZero();
  }
  NormalEquations system{MatrixXd(count, count), VectorXd(count)};
  for (Index row = 0; row < count; ++row) {
    const VectorXd weighted = slopes.col(row).cwiseProduct(weights);
    system.gradient(row) = weighted.dot(base);
    for (Index column = 0; column < count; ++column)
      system.curvature(row, column) = weighted.dot(slopes.col(column));
  }
  return system;
}

}  // namespace

std::vector<double> values_of(std::span<const Unknown> unknowns) {
  std::vector<double> values;
  for (const Unknown& each : unknowns) values.push_back(*each.value);
  return values;
}

void set_values(std::span<const Unknown> unknowns, std::span<const double> values) {
  for (std::size_t at = 0; at < values.size(); ++at) *unknowns[at].value = values[at];
}

void fit_least_squares(std::span<const Unknown> unknowns, const Residuals& residuals, int most_iterations) {
  constexpr double kMostDamping = 1e4;
  constexpr double kLeastGain = 1e-5;
  for (const Unknown& each : unknowns) *each.value = std::clamp(*each.value, each.least, each.most);
  std::vector<double> here = residuals();
  double damping = 1e-2;
  for (int iteration = 0; iteration < most_iterations; ++iteration) {
    const NormalEquations system = linearise(unknowns, residuals, here);
    const std::vector<double> values = values_of(unknowns);
    const double before = loss(here);
    double after = before;
    while (after >= before && damping < kMostDamping) {
      MatrixXd damped = system.curvature;
      damped.diagonal().array() = damped.diagonal().array() * (1 + damping) + 1e-12;
      const VectorXd step = damped.ldlt().solve(-system.gradient);
      for (Index at = 0; at < step.size(); ++at) {
        *unknowns[at].value = std::clamp(values[at] + step(at), unknowns[at].least, unknowns[at].most);
      }
      std::vector<double> there = residuals();
      if (const double tried = loss(there); tried < before) {
        after = tried;
        here = std::move(there);
      } else {
        set_values(unknowns, values);
      }
      damping *= after < before ? 0.25 : 8;
    }
    if (before - after <= kLeastGain * before) break;
  }
}

std::vector<double> solve_symmetric(std::span<const double> matrix, std::span<const double> right) {
  const Index count = std::ssize(right);
  const MatrixXd whole = Eigen::Map<const MatrixXd>(matrix.data(), count, count);
  const VectorXd solution = whole.llt().solve(Eigen::Map<const VectorXd>(right.data(), count));
  return {solution.begin(), solution.end()};
}

}  // namespace racktwin
