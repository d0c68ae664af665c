#pragma once

#include <span>
#include <string>
#include <vector>

#include "racktwin/jobs/job_cost.hpp"

namespace racktwin {

// A throughput row of a table with the columns of measurements/dlrm.csv.
struct JobSample {
  training::Machine machine;
  int gpus = 0;
  std::int64_t batch = 0;
  double measured = 0;  // items a second

  // Racks are kept out of the fit, to test it.
  bool is_fitted() const { return machine.system.nvlink.compute_trays == 1; }
};

std::vector<JobSample> load_job_samples(const std::string& path);

// predicted / measured - 1
double job_error(job::Job job, const JobSample& sample, const job::Overheads& overheads);

job::Overheads fit_job(const job::Job& job, std::span<const JobSample> samples);

}  // namespace racktwin
