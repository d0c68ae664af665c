#include "racktwin/fleet/ladder.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <numeric>
#include "racktwin/facility/rack_power.hpp"
#include "racktwin/facility/serving_power.hpp"
#include "racktwin/planner/limit.hpp"

namespace racktwin::fleet {
namespace {

constexpr double kLevelStep = kLuckyRate;
// A hundredth of the level that is tried first, and eight times it.
constexpr int kStepsDown = 156;
constexpr int kStepsUp = 70;
// Each rung is sized for this share of the one above. Sessions' runs are long, so they have fewer rungs.
constexpr double kRungRatio = 0.82;
constexpr double kSessionRungRatio = 0.6;
// Of a rung's reach. Latencies climb fastest near the top.
constexpr std::array kSimulatedShares = {0.0, 0.3, 0.62, 0.85, 1.0};
constexpr int kSmallPool = 8;
constexpr double kLowestLevel = 0.05;
constexpr double kMostBorrowed = 16;  // times what is seated

bool holds_at(const Sized& sized, const Deployment& deployment, double level, bool confirms) {
  Trials trials(*sized.service, sized.targets, Trials::Glances::bare);
  const Workload load = sized.load.times(level);
  return (confirms ? trials.confirm(deployment, load) : trials.glance(deployment, load)).holds;
}

double last_level(const Sized& sized, const Deployment& deployment, double near, bool confirms) {
  const int stride = confirms ? 1 : 2;
  const auto level = [&](int step) { return near * std::pow(kLevelStep, stride * step); };
  const int most_down = kStepsDown / stride;
  const bool holds_near = holds_at(sized, deployment, near, false);
  int step = furthest(holds_near ? kStepsUp / stride : 0,
                      [&](int up) { return holds_at(sized, deployment, level(up), false); });
  if (!holds_near || confirms)
    step -= furthest(
        most_down, [&](int down) { return !holds_at(sized, deployment, level(step + 1 - down), confirms); });
  return step <= -most_down ? 0 : level(step);
}

// What large pools hold is in proportion to them, so every other rung needs no simulation.
Rung halfway(Rung rung, const Rung& lower) {
  for (std::size_t pool = 0; pool < rung.workers.size(); ++pool) {
    int& workers = rung.deployment.pools[pool].pool.workers;
    workers = std::midpoint(workers, lower.deployment.pools[pool].pool.workers);
  }
  return {rung.deployment, workers_of(rung.deployment), std::midpoint(rung.capacity, lower.capacity), false};
}

}  // namespace

bool has_large_pool(const Deployment& deployment) {
  constexpr int kLargePool = 20;
  return std::ranges::max(deployment.shapes(), {}, &Pool::workers).workers >= kLargePool;
}

std::vector<int> workers_of(const Deployment& deployment) {
  return whole_cluster(deployment).workers;
}

std::optional<Deployment> with_workers(Deployment deployment, std::span<const int> workers) {
  if (std::ranges::min(workers) == 0) return std::nullopt;
  if (std::ranges::any_of(workers, [&](int count) { return count % deployment.replicas != 0; }))
    deployment = {deployment.pools};
  for (std::size_t pool = 0; pool < workers.size(); ++pool)
    deployment.pools[pool].pool.workers = workers[pool] / deployment.replicas;
  return deployment;
}

double highest_level(const Sized& sized, const Deployment& deployment, double near) {
  return last_level(sized, deployment, near, true);
}

double rough_level(const Sized& sized, const Deployment& deployment, double near) {
  return last_level(sized, deployment, near, false) / kLevelStep;
}

Ladder::Ladder(Sized sized, double seated, double lowest, double highest)
    : sized_(std::move(sized)),
      highest_(highest),
      idle_(idle_power_per_gpu(sized_.service->platform.system)) {
  const Rung home{sized_.deployment, workers_of(sized_.deployment), seated};
  const std::vector<int> one_each(home.workers.size(), 1);
  if (seated > 0 && seated < std::min(1.0, highest)) {
    Rung top = home;
    const double times = std::min(kMostBorrowed, kLevelStep * kLevelStep / seated);
    for (PoolSettings& each : top.deployment.pools)
      each.pool.workers = static_cast<int>(std::ceil(each.pool.workers * times));
    top.workers = workers_of(top.deployment);
    top.capacity = rough_level(sized_, top.deployment, seated * times);
    descend(top, seated / kRungRatio, workers_of({home.deployment.pools}));
    std::erase_if(rungs_,
                  [&](const Rung& rung) { return rung.capacity <= seated || rung.workers == home.workers; });
  }
  const std::size_t borrowed = rungs_.size();
  descend(home, std::max(lowest, kLowestLevel * std::min(1.0, seated)), one_each);
  std::ranges::reverse(rungs_);
  home_ = static_cast<int>(rungs_.size() - borrowed) - 1;
}

void Ladder::descend(const Rung& from, double lowest, std::span<const int> fewest) {
  const bool is_costly = sized_.load.has_turns();
  const double ratio = is_costly ? kSessionRungRatio : kRungRatio;
  rungs_.push_back(from);
  std::vector<double> sized_for(from.workers.size(), from.capacity);
  for (double level = std::min(from.capacity, 1 / ratio); level > lowest;) {
    const bool skips = has_large_pool(rungs_.back().deployment) && level * ratio > lowest;
    level *= skips ? ratio * ratio : ratio;
    Deployment smaller = rungs_.back().deployment;
    for (std::size_t pool = smaller.pools.size(); pool-- > 0;) {
      int& workers = smaller.pools[pool].pool.workers;
      const int before = workers;
      const auto holds_with = [&](int count) {
        workers = count;
        return holds_at(sized_, smaller, level * kLevelStep, false);
      };
      // A pool needs about its share of the load. In a small one, that may round the other way.
      int count =
          std::max(fewest[pool], static_cast<int>(std::ceil(before * level * kLevelStep / sized_for[pool])));
      if (count <= kSmallPool && std::min(count, before) > fewest[pool] &&
          holds_with(std::min(count, before) - 1)) {
        count = workers;
      } else {
        while (count < before && !holds_with(count)) count += std::max(1, count / 16);
      }
      workers = std::min(count, before);
      if (workers < before) sized_for[pool] = level * kLevelStep;
    }
    if (smaller == rungs_.back().deployment) continue;
    // One seed may be lucky, so a rung is given a step less than it held. Small pools may hold far more than
    // was asked.
    const bool is_coarse = std::ranges::max(workers_of(smaller)) <= kSmallPool && !is_costly;
    if (is_coarse)
      level = std::clamp(rough_level(sized_, smaller, level * kLevelStep), level,
                         std::max(level, rungs_.back().capacity / kLevelStep));
    const Rung rung{smaller, workers_of(smaller), level};
    if (skips) rungs_.push_back(halfway(rungs_.back(), rung));
    rungs_.push_back(rung);
  }
}

const Response& Ladder::simulated(int rung, double level, const Targets& limits) {
  const auto limit = [](const std::optional<Target>& target) { return target ? target->limit : Seconds(); };
  const auto [entry, is_new] = responses_.try_emplace({rung, level, limit(limits.ttft), limit(limits.tpot)});
  if (!is_new) return entry->second;
  const Workload load = sized_.load.times(level);
  const PricedDeployment priced(*sized_.service, rungs_[rung].deployment, typical_lengths(load));
  const Measurement run = serve(priced, load, limits);
  return entry->second = {
             run.within_targets / std::max(1.0, run.completed - run.resumed + run.all_rejected()),
             run.per_second(run.output_tokens), run.per_second(run.input_tokens), serving_power(priced, run)};
}

Response Ladder::response(int rung, double level, const Targets& limits, bool is_burst) {
  if (!rungs_[rung].is_simulated && rung > 0) {
    const double times = rungs_[rung].capacity / rungs_[rung - 1].capacity;
    const Response lower = response(rung - 1, level / times, limits);
    const Watts working = lower.power - idle_ * rungs_[rung - 1].deployment.gpus();
    return {lower.within, lower.output * times, lower.input * times,
            idle_ * rungs_[rung].deployment.gpus() + working * times};
  }
  const double reach = is_burst && level > highest_ * 1.001 ? rungs_[rung].capacity
                                                            : std::min(rungs_[rung].capacity, highest_);
  const double share = std::min(1.0, level / reach);
  const auto* above = std::lower_bound(kSimulatedShares.begin() + 1, kSimulatedShares.end(), share);
  const double below = *std::prev(above), weight = (*above - share) / (*above - below);
  const Response high = simulated(rung, reach * *above, limits);
  if (weight < 1e-9) return high;
  const Response low = below > 0
                           ? simulated(rung, reach * below, limits)
                           : Response{.within = high.within, .power = idle_ * rungs_[rung].deployment.gpus()};
  const auto between = [&](auto Response::* figure) {
    return high.*figure + (low.*figure - high.*figure) * weight;
  };
  return {between(&Response::within), between(&Response::output), between(&Response::input),
          between(&Response::power)};
}

Watts idle_power_per_gpu(const System& system) {
  return wall_power_per_gpu(system, rack_design(system), system.gpu.idle_power);
}

}  // namespace racktwin::fleet
