#pragma once

#include "cli/flags.hpp"
#include "racktwin/api/serving_setup.hpp"
#include "racktwin/planner/question.hpp"
#include "racktwin/workload/trace/trace.hpp"

// The flags that estimate, replay and plan share.
namespace racktwin::cli {

// Every flag of the machine but --system, which plan repeats.
void declare_machine(Flags& flags, ServingSetup& setup);
void declare_targets(Flags& flags, Targets& targets);
void declare_load(Flags& flags, LoadChoice& load);
// All but the path and --request-rate.
void declare_trace(Flags& flags, TraceOptions& trace);

class EngineFlags {
 public:
  void declare(Flags& flags, ServingSetup& setup);
  // Of those, the ones that a worker is started with.
  void declare_workers(Flags& flags, ServingOptions& options);
  // A limit with a pool's prefix wins over one without.
  FixedLimits limits() const;

 private:
  FixedLimits of_pools_;
  std::optional<int> max_batch_;
  std::optional<int> max_step_tokens_;
};

class DeploymentFlags {
 public:
  void declare(Flags& flags);
  bool is_given() const { return workers_ || prefill_ || decode_; }
  Deployment deployment(const FixedLimits& limits) const;
  int replicas() const { return replicas_; }

 private:
  std::optional<Pool> workers_, prefill_, decode_;
  int replicas_ = 1;
};

}  // namespace racktwin::cli
