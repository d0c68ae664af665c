#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/api/budget.hpp"
#include "racktwin/facility/billing.hpp"
#include "racktwin/jobs/job_cost.hpp"

namespace racktwin {

// What is set here replaces what the file says.
struct JobRequest {
  std::string path;
  std::vector<std::string> systems;
  Budget budget;
  std::optional<std::int64_t> batch;
  // For each GPU, by system name; under "" for every system.
  std::map<std::string, DollarsPerSecond> prices;
  BillingUnit billing = BillingUnit::node;
};

struct JobAnswer {
  System system;  // with the price in force
  job::JobCost cost;
  int gpus = 0;
  int gpus_paid = 0;
  double items_per_second = 0;
  Dollars per_billion_items;
};

struct JobResult {
  job::Job job;
  std::vector<JobAnswer> answers;  // at least one
  // Systems whose answer is no, with the reason.
  std::vector<std::pair<std::string, std::string>> refusals;
  std::vector<std::string> assumptions;
};

// Throws Infeasible if the answer is no on every system.
JobResult price_job(const JobRequest& request);
// The first answer's keys are also at the top.
std::string to_json(const JobResult& result);

}  // namespace racktwin
