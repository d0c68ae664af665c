#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "racktwin/planner/trials.hpp"

namespace racktwin::fleet {

// A load is given as a level: so many times the one that its service was planned for.
struct Sized {
  std::shared_ptr<const Service> service;
  Deployment deployment;
  Workload load;
  Targets targets;
};

std::vector<int> workers_of(const Deployment& deployment);  // in each pool, over all replicas
// One worker is then a small part of it, so a plan leaves it little to spare.
bool has_large_pool(const Deployment& deployment);
// Empty if a pool has none. Replicas that are left uneven become one.
std::optional<Deployment> with_workers(Deployment deployment, std::span<const int> workers);

// The highest level at which the targets hold, in steps of some per cent from `near`; 0 if they hold at none.
double highest_level(const Sized& sized, const Deployment& deployment, double near);
// The same on one seed, in longer steps, and less what that seed may owe to luck.
double rough_level(const Sized& sized, const Deployment& deployment, double near);

// One size of a service.
struct Rung {
  Deployment deployment;
  std::vector<int> workers;
  double capacity = 0;       // a level
  bool is_simulated = true;  // or else it is taken to be like the one below
};

// The simulator's steady state at one level.
struct Response {
  double within = 1;  // the share of requests that keep within both limits
  PerSecond output, input;
  Watts power;
};

// The sizes that a service may take, each pool with the fewest workers for its level, and how each responds.
// From one rung to the next no pool shrinks.
class Ladder {
 public:
  // `seated` is what `sized.deployment` holds. `highest` is the most that will be asked for, and `lowest` the
  // least that it is to be sized for.
  Ladder(Sized sized, double seated, double lowest, double highest);

  const Sized& sized() const { return sized_; }
  const std::vector<Rung>& rungs() const { return rungs_; }
  // That of `sized.deployment`. Those above it need borrowed GPUs.
  int home() const { return home_; }
  Watts idle_power() const { return idle_; }

  // Between the two nearest levels that have been simulated. `level` is within the rung's capacity, and
  // within `highest` unless it `is_burst`.
  Response response(int rung, double level, const Targets& limits, bool is_burst = false);

 private:
  const Response& simulated(int rung, double level, const Targets& limits);
  void descend(const Rung& from, double lowest, std::span<const int> fewest);

  Sized sized_;
  double highest_;
  Watts idle_;  // of one GPU
  std::vector<Rung> rungs_;
  int home_ = 0;
  std::map<std::tuple<int, double, Seconds, Seconds>, Response> responses_;
};

Watts idle_power_per_gpu(const System& system);

}  // namespace racktwin::fleet
