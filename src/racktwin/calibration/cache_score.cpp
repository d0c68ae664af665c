#include "racktwin/calibration/cache_score.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/calibration/error_summary.hpp"

namespace racktwin {

void CacheScore::add_ttft(Seconds measured, Seconds predicted) {
  ++runs_;
  on_right_side_ += (measured > kCliffEdge) == (predicted > kCliffEdge) ? 1 : 0;
}

void CacheScore::add_hit_rate(double measured, double predicted) {
  hit_errors_.push_back(std::abs(predicted - measured));
}

double CacheScore::median_hit_error() const {
  return summarise_errors(hit_errors_).median;
}

int CacheScore::hit_rates_within_ten_points() const {
  return static_cast<int>(std::ranges::count_if(hit_errors_, [](double error) { return error <= 0.1; }));
}

}  // namespace racktwin
