#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/subject.hpp"
#include "racktwin/facility/billing.hpp"
#include "racktwin/serving/deployment.hpp"
#include "racktwin/serving/targets.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// What estimate, replay and plan all ask about: the model, the machine, the engine and the price.
struct ServingSetup {
  ModelChoice model;
  std::string engine = kDefaultEngine;
  ServingOptions options;
  std::optional<double> expert_skew;
  Budget budget;
  std::optional<int> per_domain;   // rewires the system into smaller NVLink domains
  std::optional<Watts> power_cap;  // for each GPU
  std::vector<std::string> faults;
  LinkFailure link_failure = LinkFailure::degrade;
  // For each GPU, by system name; under "" for every system.
  std::map<std::string, DollarsPerSecond> prices;
  BillingUnit billing = BillingUnit::node;
  Targets targets;
};

// A setup, resolved on one system.
struct ResolvedSetup {
  Service service;
  std::optional<int> budget;
  // Of each domain; empty where neither a budget nor a fault bounds the cluster.
  std::vector<int> usable;
};

// `checkpoint` is what load_model gave, and `system` what priced_systems did. Where faults are named and no
// budget is, the cluster has `least_gpus`.
ResolvedSetup resolve_setup(const ServingSetup& setup, const Model& checkpoint, System system,
                            int least_gpus = kDefaultBudget);

// A synthetic load: a workload's lengths and turns, under whatever is given beside it.
struct LoadChoice {
  std::string workload;
  std::optional<LengthRange> input, output, turn_tokens;
  std::optional<int> prefix_tokens, turns, concurrency, requests;
  std::optional<Seconds> turn_delay;
  std::optional<PerSecond> rate;
  std::uint64_t seed = 0;
};

Workload resolve_load(const LoadChoice& choice);
std::vector<std::string> workload_names();

}  // namespace racktwin
