// Refits data/training/jobs.toml to a job's runs on servers, and prints the errors on racks too.
#include "main.hpp"
#include "racktwin/calibration/job_fit.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 2, 3, "JOB.toml MEASUREMENTS.csv [OUTPUT.toml]");
  const job::Job job = job::read_job(arguments[0]);
  const std::vector<JobSample> samples = load_job_samples(arguments[1]);
  const job::Overheads overheads = fit_job(job, samples);
  for (const JobSample& sample : samples) {
    fmt::print("{:<14}{:>4} GPUs{:>+8.1f}%  {}\n", sample.machine.system.name, sample.gpus,
               100 * job_error(job, sample, overheads), sample.is_fitted() ? "fitted" : "left out");
  }
  if (arguments.size() == 3) {
    write_file(arguments[2], "# Written by racktwin-fit-job; docs/jobs.md has the method.\nformat = 1\n\n" +
                                 write_coefficients(overheads, job::coefficients()));
  }
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
