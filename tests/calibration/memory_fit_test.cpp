#include "racktwin/calibration/memory_fit.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/calibration/error_summary.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

std::vector<CacheReport> shared_cache_reports() {
  return load_cache_reports(testing::shared_path("measurements"),
                            testing::source_path("tests/calibration/memory_models"));
}

void expect_cache_errors_within_bounds(const std::vector<CacheReport>& reports,
                                       const std::vector<double>& errors) {
  ASSERT_GE(errors.size(), 50);
  EXPECT_LT(summarise_errors(errors).median, 0.05);
  for (std::size_t at = 0; at < errors.size(); ++at)
    EXPECT_LT(std::abs(errors[at]), 0.2) << reports[at].checkpoint;
}

TEST(MemoryFit, PredictsTheReportedCacheOfModelsLeftOut) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<CacheReport> reports = shared_cache_reports();
  expect_cache_errors_within_bounds(reports, left_out_cache_errors(reports));
}

TEST(MemoryFit, SoDoTheStoredFigures) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<CacheReport> reports = shared_cache_reports();
  std::vector<double> errors(reports.size());
  std::ranges::transform(reports, errors.begin(), [](const CacheReport& report) {
    return cache_error(report, report.question.service->platform.memory.working);
  });
  expect_cache_errors_within_bounds(reports, errors);
}

}  // namespace
}  // namespace racktwin
