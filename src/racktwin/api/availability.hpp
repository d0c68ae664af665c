#pragma once

#include "racktwin/api/budget.hpp"
#include "racktwin/api/subject.hpp"
#include "racktwin/reliability/availability.hpp"

namespace racktwin {

inline constexpr int kFewestYears = 10;
inline constexpr int kMostYears = 1'000'000;

struct AvailabilityRequest {
  ModelChoice model;  // without one, loading weights takes no time
  std::string system = kDefaultSystem;
  Deployment deployment;
  Budget budget;
  LinkFailure link_failure = LinkFailure::degrade;
  std::string failure_rates;  // empty for the default
  std::optional<int> years;
  std::uint64_t seed = 0;
};

struct AvailabilityCase {
  std::string name;
  std::string system;
  std::string deployment;
  int gpus = 0;  // in use
  int cluster_gpus = 0;
  Availability availability;
};

struct AvailabilityResult {
  std::string model;
  std::string failure_rates;
  // From a stop until serving again, where working GPUs are at hand; of the slowest pool.
  Seconds restart;
  AvailabilityCase asked;
  // Each differs from it in one way: spares, the workers' width, the machine or what a lost link does.
  std::vector<AvailabilityCase> alternatives;
  std::vector<std::string> assumptions;
};

AvailabilityResult availability(const AvailabilityRequest& request);
std::string to_json(const AvailabilityResult& result);

}  // namespace racktwin
