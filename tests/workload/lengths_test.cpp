#include "racktwin/workload/lengths.hpp"

#include <numeric>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

std::vector<double> sample_of(const char* text) {
  const LengthRange range = parse_length_range(text);
  Random random(1, "lengths");
  std::vector<double> sample(100'000);
  for (double& length : sample) length = range.draw(random);
  return sample;
}

double mean_of(const std::vector<double>& sample) {
  return std::reduce(sample.begin(), sample.end()) / static_cast<double>(sample.size());
}

TEST(Lengths, ALogNormalHasItsStatisticsOnceCut) {
  const std::vector<double> answers = sample_of("mean=3833,p90=9614,max=20000");
  EXPECT_NEAR(mean_of(answers) / 3833, 1, 0.02);
  EXPECT_NEAR(quantile(answers, 0.9) / 9614, 1, 0.02);
  EXPECT_EQ(std::ranges::max(answers), 20'000);

  const std::vector<double> prompts = sample_of("p99=4000, p50=500, min=200");
  EXPECT_NEAR(quantile(prompts, 0.5) / 500, 1, 0.02);
  EXPECT_NEAR(quantile(prompts, 0.99) / 4000, 1, 0.03);
  EXPECT_EQ(std::ranges::min(prompts), 200);
  EXPECT_NEAR(mean_of(sample_of("mean=1000,p50=600")) / 1000, 1, 0.02);
  EXPECT_EQ(parse_length_range("mean=800,p95=2000,max=3000").mean(), 800);
}

TEST(Lengths, StatisticsThatNoLogNormalHasAreRefused) {
  for (const char* text : {"mean=5", "mean=5,p90=9,p99=20", "p50=9,p90=5", "mean=5,p50=9", "mean=10,p90=1000",
                           "p50=5,p90=9,max=7", "p50=5,p50=6", "mode=3,p50=4", "p50=,p90=4"})
    EXPECT_THROW(parse_length_range(text), InputError) << text;
}

}  // namespace
}  // namespace racktwin
