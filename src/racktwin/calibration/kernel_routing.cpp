#include "racktwin/calibration/kernel_routing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/random.hpp"

namespace racktwin {
namespace {

constexpr int kDraws = 16;

std::vector<double> draw_popularity(Random& random, const ExpertSpread& spread, int tokens, double exponent) {
  const bool crowded = tokens * spread.top_k > spread.experts;
  const double least = std::pow(crowded ? 1 : 0.01, 1 - exponent);
  const double most = std::pow(crowded ? 0.8 * tokens : 2, 1 - exponent);
  std::vector<double> popularity(spread.experts);
  for (double& each : popularity)
    each = std::pow(std::lerp(least, most, random.uniform()), 1 / (1 - exponent));
  return popularity;
}

// Rounded shares of all the choices, with the remainder settled among the least popular experts.
std::vector<int> draw_counts(Random& random, const ExpertSpread& spread, int tokens, double exponent) {
  std::vector<double> popularity = draw_popularity(random, spread, tokens, exponent);
  std::ranges::sort(popularity);
  int left = tokens * spread.top_k;
  const double scale = left / std::accumulate(popularity.begin(), popularity.end(), 0.0);
  std::vector<int> counts;
  for (const double each : popularity) {
    counts.push_back(std::min(tokens, static_cast<int>(std::lround(each * scale))));
    left -= counts.back();
  }
  for (int at = 0; left != 0; at = (at + 1) % spread.experts) {
    const int step = left > 0 ? 1 : -1;
    int& count = counts[at] + step < 0 ? *std::ranges::max_element(counts) : counts[at];
    if (count + step > tokens) continue;
    count += step;
    left -= step;
  }
  for (int at = spread.experts - 1; at > 0; --at) std::swap(counts[at], counts[random.between(0, at)]);
  return counts;
}

}  // namespace

ExpertLoad BenchmarkRouting::balanced(const ExpertSpread& spread, int tokens) {
  const double choices = 1.0 * tokens * spread.top_k;
  const double assignments = std::ceil(choices / spread.ranks);
  const double local = divide_up(spread.experts, spread.ranks);
  return {1.0 * tokens, assignments, std::min(assignments, local), choices};
}

ExpertLoad BenchmarkRouting::power_law(const ExpertSpread& spread, int tokens, double exponent) {
  const Key key{spread.experts, spread.top_k, tokens, exponent};
  if (const auto known = loads_.find({key, spread.ranks}); known != loads_.end()) return known->second;
  std::vector<Counts>& draws = draws_[key];
  Random random(tokens, "benchmark routing");
  while (draws.size() < kDraws) draws.push_back(draw_counts(random, spread, tokens, exponent));

  ExpertLoad load{.tokens = 1.0 * tokens, .choices = 1.0 * tokens * spread.top_k};
  const int local = spread.experts / spread.ranks;
  for (const Counts& counts : draws) {
    double most = 0;
    double active = 0;
    for (int rank = 0; rank < spread.ranks; ++rank) {
      const auto own = std::span(counts).subspan(rank * local, local);
      const int assignments = std::accumulate(own.begin(), own.end(), 0);
      if (assignments <= most) continue;
      most = assignments;
      active = local - std::ranges::count(own, 0);
    }
    load.assignments += most / kDraws;
    load.active += active / kDraws;
  }
  return loads_[{key, spread.ranks}] = load;
}

}  // namespace racktwin
