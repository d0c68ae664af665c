#include "racktwin/calibration/training_fit.hpp"

#include <cmath>

#include "racktwin/calibration/job_fit.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(TrainingFit, StoredOverheadsStayUnderTheirCeilings) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto [samples, refused] = load_training_samples(testing::shared_path("measurements/training.csv"));
  EXPECT_LE(refused.size(), samples.size() / 20);
  const std::vector<double> errors = training_errors(samples, training::load_releases());
  std::vector<double> dense;
  std::vector<double> experts;
  for (std::size_t at = 0; at < samples.size(); ++at)
    (samples[at].has_experts ? experts : dense).push_back(std::abs(errors[at]));
  EXPECT_LT(quantile(dense, 0.5), 0.05);
  EXPECT_LT(quantile(dense, 0.9), 0.12);
  EXPECT_LT(quantile(experts, 0.5), 0.09);
  EXPECT_LT(quantile(experts, 0.9), 0.25);
}

TEST(JobFit, DlrmFittedOnServersPredictsTheRack) {
  SKIP_WITHOUT_SHARED_DATA();
  const job::Job dlrm = job::read_job(testing::source_path("examples/jobs/dlrm.toml"));
  int racks = 0;
  for (const JobSample& sample : load_job_samples(testing::shared_path("measurements/dlrm.csv"))) {
    if (sample.is_fitted()) continue;
    ++racks;
    EXPECT_LT(std::abs(job_error(dlrm, sample, job::fitted_overheads())), 0.3) << sample.gpus;
  }
  EXPECT_GT(racks, 0);
}

}  // namespace
}  // namespace racktwin
