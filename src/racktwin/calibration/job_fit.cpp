#include "racktwin/calibration/job_fit.hpp"

#include <cmath>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {

std::vector<JobSample> load_job_samples(const std::string& path) {
  TableReader row(path, {"system", "gpus", "size", "metric", "value"});
  std::vector<JobSample> samples;
  while (row.next()) {
    if (row.text("metric") != "throughput") continue;
    const std::string& size = row.text("size");  // global_batch=55296
    samples.push_back({training::Machine(load_system(row.text("system"))), row.count("gpus", 1, kMostGpus),
                       parse_count(size.substr(size.find('=') + 1), 1, job::kMostItems),
                       row.number("value")});
  }
  return samples;
}

double job_error(job::Job job, const JobSample& sample, const job::Overheads& overheads) {
  job.batch = sample.batch;
  const Seconds step = price(sample.machine, job, sample.gpus, overheads).step;
  return static_cast<double>(job.batch) / step.value() / sample.measured - 1;
}

job::Overheads fit_job(const job::Job& job, std::span<const JobSample> samples) {
  job::Overheads overheads;
  fit_least_squares(unknowns_of(overheads, job::coefficients()), [&] {
    std::vector<double> residuals;
    for (const JobSample& sample : samples) {
      if (sample.is_fitted()) residuals.push_back(std::log1p(job_error(job, sample, overheads)));
    }
    return residuals;
  });
  return overheads;
}

}  // namespace racktwin
