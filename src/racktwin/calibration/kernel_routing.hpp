#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "racktwin/cost/expert_load.hpp"

namespace racktwin {

// The load on the timed rank in the expert benchmarks (NVIDIA AIConfigurator's collectors). They do not route
// tokens at random, as a model does: they deal out counts, which wakes more experts than chance would.
// Reading them with busiest_rank_load would put that difference into the kernels' coefficients.
class BenchmarkRouting {
 public:
  // Tokens are dealt to the experts in turn.
  static ExpertLoad balanced(const ExpertSpread& spread, int tokens);
  // Counts follow a bounded power law, and the rank with the most tokens is timed. The mean of seeded draws.
  ExpertLoad power_law(const ExpertSpread& spread, int tokens, double exponent);

 private:
  using Counts = std::vector<int>;
  using Key = std::tuple<int, int, int, double>;

  std::map<Key, std::vector<Counts>> draws_;
  std::map<std::pair<Key, int>, ExpertLoad> loads_;
};

}  // namespace racktwin
