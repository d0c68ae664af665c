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
    samples.push_back({"", gpu, {{use, 1}}, PerSecond(100), PerSecond(100), Joules(watts / 100)});
  }
  const PowerWeights weights = fit_power_weights(samples);
  EXPECT_NEAR(weights.busy, 0.2, 0.01);
  EXPECT_NEAR(weights.arithmetic, 1.2, 0.01);
  EXPECT_NEAR(weights.memory, 0.5, 0.01);
}

TEST(PowerFit, PredictsJoulesPerTokenOfModelsLeftOut) {
  SKIP_WITHOUT_SHARED_DATA();
  std::vector<std::string> skipped;
  const auto samples = load_energy_samples(testing::shared_path("measurements/energy.csv"), skipped,
                                           testing::kSanitized ? 11 : 3);
  EXPECT_LE(skipped.size(), 2);
  EXPECT_LT(summarise_errors(left_out_energy_errors(samples, Throughput::measured)).median, 0.2);
  std::vector<double> stored;
  stored.reserve(samples.size());
  for (const EnergySample& sample : samples)
    stored.push_back(energy_error(sample, fitted_power_weights(sample.gpu), Throughput::simulated));
  EXPECT_LT(summarise_errors(stored).median, 0.2);
}

}  // namespace
}  // namespace racktwin
