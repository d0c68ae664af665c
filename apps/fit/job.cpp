// Refits data/training/jobs.toml to a job's runs on servers, and prints the errors on racks too.
#include <cstdio>
#include <exception>

#include "racktwin/calibration/job_fit.hpp"
#include "racktwin/core/files.hpp"

int main(int argc, char** argv) try {
  using namespace racktwin;
  if (argc < 3 || argc > 4) throw InputError("give JOB.toml MEASUREMENTS.csv [OUTPUT.toml]");
  const job::Job job = job::read_job(argv[1]);
  const std::vector<JobSample> samples = load_job_samples(argv[2]);
  const job::Overheads overheads = fit_job(job, samples);
  for (const JobSample& sample : samples) {
    fmt::print("{:<14}{:>4} GPUs{:>+8.1f}%  {}\n", sample.machine.system.name, sample.gpus,
               100 * job_error(job, sample, overheads), sample.is_fitted() ? "fitted" : "left out");
  }
  if (argc == 4) {
    write_file(argv[3], "# Written by racktwin-fit-job; docs/jobs.md has the method.\nformat = 1\n\n" +
                            write_coefficients(overheads, job::coefficients()));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "racktwin-fit-job: %s\n", error.what());
  return 2;
}
