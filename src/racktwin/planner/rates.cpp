#include "racktwin/planner/rates.hpp"

#include <cmath>

namespace racktwin {
namespace {

constexpr double kRung = 1.01;
// A thousandth of the rate, and a million times it.
constexpr int kRungsDown = 700;
constexpr int kRungsUp = 1400;

}  // namespace

PerSecond rate_on_rung(int rung, int replicas) {
  const double exact = std::pow(kRung, rung);
  const double decimals = 2 - std::floor(std::log10(exact));
  const double digits = std::round(exact * std::pow(10, decimals)) * replicas;
  // Dividing by a whole power of ten gives the double that the digits would be read as.
  return PerSecond(decimals > 0 ? digits / std::pow(10, decimals) : digits * std::pow(10, -decimals));
}

int rung_of(PerSecond rate, int replicas) {
  int rung = static_cast<int>(std::floor(std::log(rate.value() / replicas) / std::log(kRung))) - 1;
  while (rate_on_rung(rung, replicas) < rate) ++rung;
  return rung;
}

Workload at_rate(Workload load, PerSecond rate) {
  load.rate = rate;
  return load;
}

// Glances find the limit, and confirmation backs away from it.
std::optional<int> steps_that_hold(Trials& trials, Care care, int most,
                                   const std::function<std::pair<Deployment, Workload>(int)>& at) {
  const auto glances = [&](int step) {
    const auto [deployment, load] = at(step);
    return trials.glance(deployment, load).holds;
  };
  const int glimpsed = furthest(most, glances);
  if (!care.confirms) return glimpsed;
  const int held = glimpsed - furthest(glimpsed + 1, [&](int back) {
                     const auto [deployment, load] = at(glimpsed + 1 - back);
                     return !trials.confirms(deployment, load) || !glances(glimpsed + 1 - back);
                   });
  return held >= 0 ? std::optional(held) : std::nullopt;
}

std::optional<PerSecond> highest_rate(Trials& trials, const Deployment& deployment, const Workload& load) {
  constexpr int kStride = 2;
  const int own = rung_of(*load.rate, deployment.replicas);
  for (int below = 0; below < kRungsDown; below = 2 * below + 12) {
    const auto at = [&](int step) {
      return std::pair(deployment,
                       at_rate(load, rate_on_rung(own - below + step * kStride, deployment.replicas)));
    };
    if (!trials.glance(deployment, at(0).second).holds) continue;
    if (const std::optional<int> steps = steps_that_hold(trials, {}, kRungsUp / kStride, at))
      return at(*steps).second.rate;
  }
  return std::nullopt;
}

}  // namespace racktwin
