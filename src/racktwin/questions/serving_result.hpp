#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/placement/placement.hpp"
#include "racktwin/questions/serving_intervals.hpp"
#include "racktwin/questions/serving_setup.hpp"
#include "racktwin/reliability/fault_report.hpp"
#include "racktwin/serving/bottleneck.hpp"
#include "racktwin/serving/evidence.hpp"
#include "racktwin/serving/starting.hpp"

namespace racktwin {

// The resolved question, which heads every report.
struct ServingContext {
  std::string model;
  std::string system;
  Software software = Software::cuda;
  RunKind kind = RunKind::plain;
  std::string engine;
  std::string engine_version;
  Format weights = Format::bf16;
  Format cache = Format::bf16;
  Price price;
  int gpus_per_domain = 0;
  int gpus_per_tray = 0;
  int gpus_per_rack = 0;
  bool is_unvalidated = false;
};

ServingContext context_of(const Service& service);

struct PoolReport {
  WorkerRole role = WorkerRole::aggregated;
  Pool pool;  // over all replicas
  int max_batch = 0;
  int max_step_tokens = 0;
  RankMemory memory;
  double cache_tokens = 0;  // for each worker, as its engine states it
  double busy = 0;
  PoolActivity activity;
};

// The same deployment, rewired into the small NVLink domains of ordinary servers.
struct DomainWorth {
  int gpus_per_domain = 0;
  PerSecond output;
  std::optional<Seconds> ttft, tpot;
  double output_ratio = 0;  // to that of the whole domain
};

struct ServingResult {
  ServingContext context;
  Deployment deployment;
  Workload load;
  Measurement measurement;
  Targets targets;
  int gpus_paid = 0;
  int racks = 0;
  Watts power;
  TierSizes tiers;
  DollarsPerSecond tier_cost;
  Bottleneck bottleneck;
  std::vector<PoolReport> pools;
  std::vector<Seat> seats;  // of one replica
  std::optional<DomainWorth> domain_worth;
  std::optional<FaultReport> faults;
  Start start;
  Evidence evidence = Evidence::untried;
  std::vector<std::string> extrapolations;
  std::vector<std::string> assumptions;
  // A line for each reason that a trace's rows were skipped, or its requests rejected or lost.
  std::vector<std::string> losses;

  // Otherwise the arrivals set the output, and it has no interval.
  bool is_closed_loop() const { return load.concurrency && !load.rate && !load.has_turns(); }

  // For mean TTFT, mean TPOT and output.
  const ServingIntervals& intervals() const;
  int gpus() const { return deployment.gpus(); }
  PerSecond output() const { return measurement.per_second(measurement.output_tokens); }
  PerSecond output_per_gpu() const { return output() / gpus(); }
  PerSecond output_per_gpu_paid() const { return output() / gpus_paid; }
  PerSecond output_per_decode_gpu() const {
    return output() / pools[deployment.decoding_place()].pool.gpus();
  }
  // With the input.
  PerSecond total_per_gpu() const {
    return measurement.per_second(measurement.input_tokens + measurement.output_tokens) / gpus();
  }
  std::optional<PerSecond> output_per_user() const;
  PerSecond requests() const { return measurement.per_second(measurement.completed); }
  PerSecond goodput() const { return measurement.per_second(within_targets()); }
  // Requests. Those that were under way when the run began are taken to be like the rest.
  double within_targets() const {
    return measurement.within_targets * measurement.completed /
           std::max(1.0, measurement.completed - measurement.resumed);
  }
  double share_within_targets() const { return within_targets() / (measurement.completed + unserved()); }
  double per_request(double total) const { return total / std::max(1.0, measurement.completed); }
  double preemptions_per_request() const { return per_request(measurement.preemptions); }
  // Requests, on average.
  double running() const { return measurement.per_second(measurement.running_time.value()).value(); }
  double waiting() const { return measurement.per_second(measurement.waiting_time.value()).value(); }
  DollarsPerSecond cost() const { return context.price.per_gpu * gpus_paid + tier_cost; }
  // Empty where nothing came out.
  std::optional<Dollars> cost_per_million() const;
  std::optional<Joules> energy_per_token() const;
  // Open at once, on average: with a request under way, or in a pause. Empty without turns, or for a finite
  // run.
  std::optional<double> sessions() const;
  double prefix_hit_ratio() const;
  double prefix_hit_ratio(Tier tier) const;
  // Requests that were rejected, lost or never sent. Each misses the targets, whether or not any are given.
  double unserved() const { return measurement.all_rejected() + measurement.lost() + measurement.unsent; }
  bool has_targets() const { return targets.ttft || targets.tpot; }
  bool meets_targets() const { return shortfalls().empty(); }
  // How each missed target is missed, such as "TPOT is 31 ms, 1.55x the 20 ms target".
  std::vector<std::string> shortfalls() const;
  // Why it does not start, and its shortfalls. Any of them makes the answer no.
  std::vector<std::string> objections() const;
  Outcome outcome() const;
};

// Simulates the question, with its timed faults. `choice` is where its load came from.
ServingResult simulate_question(const ServingQuestion& question, const LoadChoice& choice,
                                std::vector<Observer*> observers = {});
// For a simulation that has been run already.
ServingResult serving_result(const ServingQuestion& question, const LoadChoice& choice,
                             const PricedDeployment& priced, Measurement measurement);

// Empty unless an expert-parallel worker is wider than a server's domain and narrower than the system's.
std::optional<DomainWorth> domain_worth(const Service& service, const ServingResult& result);

// Where the precision is `fastest`: the one with which the deployment answers the load soonest.
ServingSetup with_fastest_precision(ServingSetup setup, const Workload& load, Loader& loader,
                                    RunClock clock = RunClock::of_the_load);

}  // namespace racktwin
