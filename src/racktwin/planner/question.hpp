#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "racktwin/facility/billing.hpp"
#include "racktwin/serving/measurement.hpp"

namespace racktwin {

// Limits that the user has fixed, and that the search leaves alone.
struct FixedLimits {
  std::optional<int> prefill_max_batch, prefill_max_step_tokens;
  std::optional<int> decode_max_batch, decode_max_step_tokens;
};

struct LayoutScope {
  bool beyond_engine = false;  // also layouts that the engine is not known to run
  int most_stages = kMostStages;
};

struct PlanQuestion {
  Workload load;  // any recording is held in memory

  Targets targets;
  // The usable GPUs of each domain. Empty where a given load may have as many as it needs.
  std::vector<int> usable;
  BillingUnit billing = BillingUnit::node;
  FixedLimits limits;
  LayoutScope layouts;
  // Hears the share of the work that is done.
  std::function<void(double)> progress = [](double) {};

  int budget() const;  // in GPUs
};

// A deployment and the load that it was simulated under.
struct Plan {
  Deployment deployment;
  Workload load;
  Measurement measurement;

  PerSecond output() const { return measurement.per_second(measurement.output_tokens); }
  // Of a request with no second token, its first.
  Seconds token_time() const {
    return (measurement.tpot.empty() ? measurement.ttft : measurement.tpot).mean();
  }
};

// A search's simulations, from any thread, and what they have cost.
class Trials {
 public:
  Trials(const Service& service, const Targets& targets) : service_(service), targets_(targets) {}

  // As `estimate` would, unless `is_hopeless` ends the run early.
  Plan run(const Deployment& deployment, const Workload& load, const Hopeless& is_hopeless);
  int count() const { return count_; }
  // Their requests, as a share of what a search may simulate: some seconds' worth.
  double effort() const { return requests_ / 4e6; }

 private:
  const Service& service_;
  Targets targets_;
  std::atomic<int> count_ = 0;
  std::atomic<double> requests_ = 0;
};

struct SearchResult {
  std::optional<Plan> best;
  std::optional<Plan> nearest;  // where there is no best
  std::vector<Plan> frontier;   // slowest for each user first
  std::int64_t evaluated = 0;   // by closed forms
  int simulated = 0;
  // False where a better plan may be among those that were never simulated.
  bool exhaustive = true;
};

// The plans that no other beats in both throughput and speed for each user, slowest first.
std::vector<Plan> pareto_frontier(std::vector<Plan> plans,
                                  const std::function<double(const Plan&)>& throughput_of);

}  // namespace racktwin
