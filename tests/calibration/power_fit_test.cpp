#include "racktwin/calibration/power_fit.hpp"

#include "racktwin/calibration/error_summary.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(PowerFit, RecoversKnownWeights) {
  const Gpu gpu{.max_power = Watts(1100), .idle_power = Watts(100)};
  std::vector<EnergySample> samples;
  for (int row = 0; row < 24; ++row) {
    const GpuUse use{1 - 0.1 * (row % 2), 0.05 * (row % 5), 0.1 * (row % 7), 0.2 * (row % 3)};
    const double watts = 100 + 200 * use.busy + 1200 * use.arithmetic + 500 * use.memory + 80 * use.wire;
    samples.push_back({"", "", "", gpu, {{use, 1}}, PerSecond(100), PerSecond(100), Joules(watts / 100)});
  }
  const PowerWeights weights = fit_power_weights(samples);
  EXPECT_NEAR(weights.busy, 0.2, 0.01);
  EXPECT_NEAR(weights.arithmetic, 1.2, 0.01);
  EXPECT_NEAR(weights.memory, 0.5, 0.01);
}

// The same joules at the same throughput are more watts for each GPU if they are of fewer GPUs.
TEST(PowerFit, CountsOnlyTheGpusThatWereMetered) {
  const testing::ScratchFolder folder;
  const std::string run = "llama-3.1-8b,3xtp1,tp1,128,16,4,100,1.5,";
  std::vector<std::string> skipped;
  const auto samples = load_energy_samples(folder.write("runs.csv",
                                                        "model,prefill,decode,isl,osl,concurrency,output_tok_"
                                                        "s_per_gpu,gpu_joules_per_output_token,energy_of\n" +
                                                            run + "all\n" + run + "decode\n"),
                                           skipped);
  ASSERT_EQ(samples.size(), 2);
  EXPECT_DOUBLE_EQ((samples[0].energy * samples[0].measured).value(), 150);
  EXPECT_DOUBLE_EQ((samples[1].energy * samples[1].measured).value(), 600);
  EXPECT_NEAR(samples[1].simulated / samples[0].simulated, 4, 1e-9);
}

TEST(PowerFit, PredictsWattsOfDeploymentsLeftOut) {
  SKIP_WITHOUT_SHARED_DATA();
  std::vector<std::string> skipped;
  const auto samples = load_energy_samples(testing::shared_path("measurements/serving_wide.csv"), skipped,
                                           testing::kSanitized ? 31 : 7);
  EXPECT_LE(skipped.size(), 2);
  const auto weights = left_out_weights(samples, &EnergySample::deployment);
  EXPECT_LT(summarise_errors(energy_errors(samples, weights, Throughput::measured)).median, 0.15);
  std::vector<double> stored;
  stored.reserve(samples.size());
  for (const EnergySample& sample : samples)
    stored.push_back(energy_error(sample, fitted_power_weights(sample.gpu), Throughput::simulated));
  EXPECT_LT(summarise_errors(stored).median, 0.2);
}

}  // namespace
}  // namespace racktwin
