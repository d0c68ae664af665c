#include "racktwin/planner/limit.hpp"

#include <cmath>

#include "racktwin/planner/rates.hpp"

namespace racktwin {
namespace {

// The first step goes no further than this, in the logarithm of the load, and each next twice as far.
constexpr double kFirstReach = 0.1;
// Of the rates that are tried, against the first.
constexpr double kWidestRange = 1000;

}  // namespace

int furthest(int most, const std::function<bool(int)>& passes) {
  int good = 0;
  int bad = most + 1;
  // The answer is usually near, so the steps start small.
  for (int step = 1; bad - good > 1; step = std::min(2 * step, most)) {
    const int next = bad > most ? std::min(good + step, most) : std::midpoint(good, bad);
    (passes(next) ? good : bad) = next;
  }
  return good;
}

// TPOT grows smoothly, so a secant finds where it meets its target. A queue gives no such warning, and is
// found by halving.
int last_glimpsed(Trials& trials, const Slope& slope, double most_cost) {
  const auto glance = [&](int step) {
    const auto [deployment, load] = slope.at(step);
    return trials.glance(deployment, load);
  };
  int good = 0;
  int bad = slope.most + 1;
  double token_miss = glance(good).token_miss;
  std::optional<double> rise;  // of its logarithm, in a step
  bool has_queued = false;
  for (double reach = std::max(2.0, kFirstReach / slope.growth); bad - good > 1 && trials.cost() < most_cost;
       reach *= 2) {
    const double to_target =
        -std::log(token_miss) / std::max(rise.value_or(kUsualElasticity * slope.growth), 1e-9);
    if (to_target < 1 && (rise || slope.growth > kFirstReach / 3) && !trials.are_cheap()) break;
    const double halfway = (bad - good) / 2.0;
    const double ahead = !has_queued && to_target < 2 * halfway ? to_target : std::min(to_target, halfway);
    const int next = good + std::max(1, static_cast<int>(std::min(ahead, reach)));
    const TrialVerdict verdict = glance(next);
    if (token_miss > 0) rise = std::log(verdict.token_miss / token_miss) / (next - good);
    if (verdict.holds) {
      good = next;
      token_miss = verdict.token_miss;
    } else {
      bad = next;
      has_queued = verdict.token_miss <= 1 || verdict.first_token_miss > 1;
    }
  }
  return good;
}

std::optional<int> last_confirmed(Trials& trials, const Slope& slope, int glimpsed) {
  const int held = glimpsed - furthest(glimpsed + 1, [&](int back) {
                     const auto [deployment, load] = slope.at(glimpsed + 1 - back);
                     return !trials.confirm(deployment, load).holds;
                   });
  return held >= 0 ? std::optional(held) : std::nullopt;
}

Slope slope_of_rates(const Deployment& deployment, const Workload& load, PerSecond least, PerSecond most,
                     int stride) {
  const int first = rung_of(least, deployment.replicas);
  return {std::max(0, rung_of(most, deployment.replicas) - 1 - first) / stride, stride * std::log(kRung),
          [=](int step) {
            return std::pair(deployment,
                             at_rate(load, rate_on_rung(first + step * stride, deployment.replicas)));
          }};
}

std::optional<PerSecond> highest_rate(Trials& trials, const Deployment& deployment, const Workload& load) {
  const Slope slope =
      slope_of_rates(deployment, load, *load.rate, *load.rate * kWidestRange * kWidestRange, 2);
  if (!trials.glance(deployment, slope.at(0).second).holds) return std::nullopt;
  const std::optional<int> step = last_confirmed(trials, slope, last_glimpsed(trials, slope));
  return step ? slope.at(*step).second.rate : std::nullopt;
}

std::optional<PerSecond> rough_rate_within(Trials& trials, const Deployment& deployment,
                                           const Workload& load) {
  constexpr int kStride = 4;
  PerSecond most = *load.rate * 1.001;
  for (double fall = std::pow(kRung, 2 * kStride); *load.rate < most * kWidestRange;
       fall = std::min(fall * fall, 2.0)) {
    const PerSecond least = most / fall;
    const Slope slope = slope_of_rates(deployment, load, least, most, kStride);
    if (trials.glance(deployment, slope.at(0).second).holds)
      return slope.at(last_glimpsed(trials, slope)).second.rate;
    most = least;
  }
  return std::nullopt;
}

}  // namespace racktwin
