#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "racktwin/io/coefficient.hpp"
#include "racktwin/jobs/job.hpp"
#include "racktwin/training/question.hpp"

namespace racktwin::job {

struct Overheads {
  double lookup_share = 0.5;
  double launch_us = 5;
};

Coefficients<Overheads> coefficients();
// From data/training/jobs.toml.
Overheads fitted_overheads();

struct OpCost {
  Seconds time;  // of all its repeats
  // "arithmetic", "hbm", "nvlink", "cpu_link", "network" or "latency". Static text.
  std::string_view limit;
};

struct JobCost {
  int copies = 1;
  int gpus_per_copy = 1;
  Seconds step;
  std::vector<OpCost> ops;
  Bytes hbm, cpu_memory;  // for each GPU
  std::vector<std::string> assumptions;
};

// Throws Infeasible if the data does not fit, or the GPU lacks a format.
JobCost price(const training::Machine& machine, const Job& job, int gpus, const Overheads& overheads);

}  // namespace racktwin::job
