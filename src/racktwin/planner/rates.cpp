#include "racktwin/planner/rates.hpp"

#include <cmath>

namespace racktwin {
namespace {

constexpr double kRung = 1.01;
// A hundred times the rate, or a hundredth.
constexpr int kFurthestRungs = 460;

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
int steps_that_hold(Trials& trials, Care care, int most,
                    const std::function<std::pair<Deployment, Workload>(int)>& at) {
  const auto glances = [&](int step) {
    const auto [deployment, load] = at(step);
    return trials.glance(deployment, load).holds;
  };
  const int glimpsed = furthest(most, glances);
  if (!care.confirms) return glimpsed;
  return glimpsed - furthest(glimpsed, [&](int back) {
           const auto [deployment, load] = at(glimpsed + 1 - back);
           return !trials.confirm(deployment, load).holds || (back > 1 && !glances(glimpsed + 1 - back));
         });
}

std::optional<PerSecond> highest_rate(Trials& trials, const Deployment& deployment, const Workload& load) {
  constexpr int kStride = 2;
  const auto load_at = [&](int rung) { return at_rate(load, rate_on_rung(rung, deployment.replicas)); };
  const int own = rung_of(*load.rate, deployment.replicas);
  const auto glances = [&](int steps) {
    return trials.glance(deployment, load_at(own + steps * kStride)).holds;
  };
  constexpr int kSteps = kFurthestRungs / kStride;
  const int glimpsed = glances(0) ? furthest(kSteps, glances)
                                  : -1 - furthest(kSteps, [&](int back) { return !glances(-back); });
  const int left = glimpsed + kSteps + 1;
  const int back = furthest(left, [&](int steps) {
    const int step = glimpsed + 1 - steps;
    return !trials.confirm(deployment, load_at(own + step * kStride)).holds || (steps > 1 && !glances(step));
  });
  return back < left ? load_at(own + (glimpsed - back) * kStride).rate : std::nullopt;
}

}  // namespace racktwin
