#pragma once

#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/serving_setup.hpp"
#include "racktwin/questions/subject.hpp"
#include "racktwin/reliability/availability.hpp"

namespace racktwin {

inline constexpr int kFewestYears = 10;
inline constexpr int kMostYears = 1'000'000;

struct AvailabilityRequest {
  ServingSetup setup;  // without a model, loading weights takes no time
  std::optional<int> years;
  std::uint64_t seed = 0;
};
void declare(Schema& schema, AvailabilityRequest& request);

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

}  // namespace racktwin
