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

// loss = sum of sqrt(1 + (r / scale)^2) - 1
double loss(const std::vector<double>& residuals, double scale) {
  double sum = 0;
  for (const double residual : residuals) sum += std::hypot(1, residual / scale) - 1;
  return sum;
}

// The Gauss-Newton system at one point, with each row weighted as the loss weights it.
struct NormalEquations {
  MatrixXd curvature;
  VectorXd gradient;
};

NormalEquations linearise(std::span<const Unknown> unknowns, const Residuals& residuals,
                          std::vector<double> values, const std::vector<double>& here,
                          const FitOptions& options) {
  const Index count = std::ssize(unknowns);
  const Eigen::Map<const VectorXd> base(here.data(), std::ssize(here));
  const VectorXd weights = (1 + (base / options.outlier_scale).array().square()).rsqrt();
  MatrixXd slopes = MatrixXd::Zero(base.size(), count);
  for (Index at = 0; at < count; ++at) {
    const Unknown& unknown = unknowns[at];
    const double value = values[at];
    double step = options.probe * std::max(std::abs(value), 0.05 * (unknown.most - unknown.least));
    if (step == 0) continue;
    if (value + step > unknown.most) step = -step;
    check_interrupt();
    values[at] = value + step;
    const std::vector<double> there = residuals(values);
    values[at] = value;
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

std::vector<double> fit_least_squares(std::span<const Unknown> unknowns, const Residuals& residuals,
                                      const FitOptions& options) {
  constexpr double kMostDamping = 1e4;
  constexpr double kLeastGain = 1e-5;
  std::vector<double> values;
  for (const Unknown& each : unknowns) values.push_back(std::clamp(each.start, each.least, each.most));
  std::vector<double> here = residuals(values);
  double damping = 1e-2;
  for (int iteration = 0; iteration < options.most_iterations; ++iteration) {
    const NormalEquations system = linearise(unknowns, residuals, values, here, options);
    const double before = loss(here, options.outlier_scale);
    double after = before;
    while (after >= before && damping < kMostDamping) {
      MatrixXd damped = system.curvature;
      damped.diagonal().array() = damped.diagonal().array() * (1 + damping) + 1e-12;
      const VectorXd step = damped.ldlt().solve(-system.gradient);
      std::vector<double> moved = values;
      for (Index at = 0; at < step.size(); ++at) {
        moved[at] = std::clamp(values[at] + step(at), unknowns[at].least, unknowns[at].most);
      }
      std::vector<double> there = residuals(moved);
      if (const double tried = loss(there, options.outlier_scale); tried < before) {
        after = tried;
        values = std::move(moved);
        here = std::move(there);
      }
      damping *= after < before ? 0.25 : 8;
    }
    if (before - after <= kLeastGain * before) break;
  }
  return values;
}

std::vector<double> solve_symmetric(std::span<const double> matrix, std::span<const double> right) {
  const Index count = std::ssize(right);
  const MatrixXd whole = Eigen::Map<const MatrixXd>(matrix.data(), count, count);
  const VectorXd solution = whole.llt().solve(Eigen::Map<const VectorXd>(right.data(), count));
  return {solution.begin(), solution.end()};
}

}  // namespace racktwin
