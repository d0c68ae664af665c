#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/api/output.hpp"
#include "racktwin/api/serving_setup.hpp"
#include "racktwin/calibration/serving_intervals.hpp"
#include "racktwin/placement/placement.hpp"
#include "racktwin/reliability/fault_report.hpp"
#include "racktwin/serving/bottleneck.hpp"

namespace racktwin {

// The resolved question, which heads every report.
struct ServingContext {
  std::string model;
  std::string system;
  std::string engine;
  Format weights = Format::bf16;
  Format cache = Format::bf16;
  Price price;
  int gpus_per_domain = 0;
  int gpus_per_tray = 0;
  int gpus_per_rack = 0;
};

ServingContext context_of(const ResolvedSetup& resolved);

struct PoolReport {
  WorkerRole role = WorkerRole::aggregated;
  Pool pool;  // over all replicas
  int max_batch = 0;
  int max_step_tokens = 0;
  RankMemory memory;
  double cache_tokens = 0;  // for each worker, in sequences of the typical length
  double busy = 0;
  PoolActivity activity;
};

// The same deployment, rewired into the small NVLink domains of ordinary servers.
struct DomainWorth {
  int gpus_per_domain = 0;
  PerSecond output;
  std::optional<Seconds> ttft, tpot;
};

struct ServingResult {
  ServingContext context;
  Deployment deployment;
  Measurement measurement;
  Targets targets;
  int gpus_paid = 0;
  int racks = 0;
  Watts power;
  Bottleneck bottleneck;
  std::vector<PoolReport> pools;
  std::vector<Seat> seats;  // of one replica
  std::optional<DomainWorth> domain_worth;
  std::optional<FaultReport> faults;
  std::vector<std::string> extrapolations;
  std::vector<std::string> assumptions;
  // Otherwise the arrivals set the output, and it has no interval.
  bool is_closed_loop = false;

  // For mean TTFT, mean TPOT and output.
  const ServingIntervals& intervals() const { return stored_intervals(!extrapolations.empty()); }
  int gpus() const { return deployment.gpus(); }
  PerSecond output() const { return measurement.per_second(measurement.output_tokens); }
  DollarsPerSecond cost() const { return context.price.per_gpu * gpus_paid; }
  // Empty where nothing came out.
  std::optional<Dollars> cost_per_million() const;
  std::optional<Joules> energy_per_token() const;
  double prefix_hit_ratio() const;
  bool has_targets() const { return targets.ttft || targets.tpot; }
  bool meets_targets() const { return shortfalls().empty(); }
  // How each missed target is missed, such as "TPOT is 31 ms, 1.55x the 20 ms target".
  std::vector<std::string> shortfalls() const;
};

// Throws Infeasible unless the deployment can be seated on the usable GPUs.
void require_seats(const ResolvedSetup& resolved, const Deployment& deployment);

// `longest` is the longest request that the measurement saw, or might have.
ServingResult serving_result(const ServingSetup& setup, const ResolvedSetup& resolved,
                             const PricedDeployment& priced, Measurement measurement, Lengths longest);

// The serving keys.
ResultJson serving_json(const ServingResult& result);
ResultJson load_json(const Workload& load);
ResultJson targets_json(const Targets& targets);

}  // namespace racktwin
