#include "racktwin/serving/analytic/steady.hpp"

#include "racktwin/serving/serve.hpp"
#include "support/service.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::fixed_load;
using testing::service_of;
using testing::split;

PerSecond rate_of(const Measurement& run) {
  return run.per_second(run.completed);
}

// Steps with room for several prompts hide a queue for a long time.
Deployment roomy_pools() {
  Deployment deployment = split("20xtp1", "2xtp2");
  deployment.pools.front().max_step_tokens = 16'384;
  deployment.decoding().max_batch = 1024;
  return deployment;
}

TEST(Steady, PrefillCapacityIsWhatACrowdGets) {
  const Service service = service_of("llama-3.1-70b", "vllm", "gb200-nvl72", Format::fp8);
  for (const int prompt : {300, 4000, 20'000}) {
    const Workload load = fixed_load(prompt, 2, 400);
    const PricedDeployment priced(service, split("2xtp1", "tp2"), typical_lengths(load));
    EXPECT_NEAR(
        2 * prefill_capacity(priced, traffic_of(load, {}, kLongestSequence)) / rate_of(serve(priced, load)),
        1, 0.03)
        << prompt;
  }
}

TEST(Steady, ARateAgreesWithALongRunFromEmptyAndASlightOverloadShows) {
  if (testing::kSanitized) GTEST_SKIP() << "long runs";
  const Service service = service_of("llama-3.1-70b", "vllm", "gb200-nvl72", Format::fp8);
  const PerSecond most = rate_of(testing::run(service, roomy_pools(), fixed_load(4000, 2, 400)));
  for (const double share : {0.8, 0.95}) {
    Workload load = fixed_load(4000, 200);
    load.rate = share * most;
    const Measurement steady = testing::run(service, roomy_pools(), load);
    EXPECT_FALSE(steady.overloaded);
    EXPECT_GT(steady.running_time / steady.duration, 300);
    load.requests = 100'000;
    const Measurement whole = testing::run(service, roomy_pools(), load);
    EXPECT_NEAR(steady.tpot.mean() / whole.tpot.mean(), 1, 0.04) << share;
    EXPECT_NEAR(steady.ttft.mean() / whole.ttft.mean(), 1, 0.2) << share;
  }
  Workload load = fixed_load(4000, 200);
  load.rate = 1.02 * most;
  for (load.seed = 0; load.seed < 3; ++load.seed)
    EXPECT_TRUE(testing::run(service, roomy_pools(), load).overloaded);
}

// Fuller steps are slower, so the population wanders by far more than its root.
TEST(Steady, ALoadWellWithinCapacityIsNeverCalledOverloaded) {
  if (testing::kSanitized) GTEST_SKIP() << "long runs";
  const Service service = service_of("qwen3-8b");
  const Deployment workers = testing::aggregated("72xtp1", 52);
  Workload load = fixed_load(1000, 1);
  load.rate = 0.85 * rate_of(testing::run(service, workers, fixed_load(1000, 1, 4000)));
  for (load.seed = 0; load.seed < 40; ++load.seed)
    EXPECT_FALSE(testing::run(service, workers, load).overloaded) << load.seed;
}

TEST(Steady, AFewCrowdedWorkersStandForAll) {
  if (testing::kSanitized) GTEST_SKIP() << "long runs";
  const Service service = service_of("gpt-oss-20b", "vllm");
  Workload load = fixed_load(500, 500);
  load.rate = 0.9 * rate_of(testing::run(service, testing::aggregated("13xtp1", 4096),
                                         fixed_load(500, 500, 13 * 4096)));
  const PricedDeployment priced(service, testing::aggregated("13xtp1", 4096), typical_lengths(load));
  Observer all;
  const Measurement part = serve(priced, load), whole = serve(priced, load, {}, {&all});
  EXPECT_LT(part.simulated, 0.8 * whole.simulated);
  EXPECT_NEAR(part.tpot.mean() / whole.tpot.mean(), 1, 0.05);
  EXPECT_NEAR(part.ttft.mean() / whole.ttft.mean(), 1, 0.1);
}

TEST(Steady, OnePartOfHugePoolsStandsForAll) {
  if (testing::kSanitized) GTEST_SKIP() << "long runs";
  const Service service = service_of("llama-3.1-8b");
  const Workload load = fixed_load(4000, 100, 8192);
  const PricedDeployment priced(service, split("144xtp1", "32xtp1"), typical_lengths(load));
  // An observer hears every worker.
  Observer all;
  const Measurement part = serve(priced, load), whole = serve(priced, load, {}, {&all});
  EXPECT_LT(part.simulated, whole.simulated);
  EXPECT_NEAR(rate_of(part) / rate_of(whole), 1, 0.02);
  EXPECT_NEAR(part.tpot.mean() / whole.tpot.mean(), 1, 0.02);
}

}  // namespace
}  // namespace racktwin
