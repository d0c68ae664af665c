#include "racktwin/planner/cliff.hpp"

#include "support/service.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

// Most sessions sleep, and a cache of half their histories serves the others well. Once every turn misses,
// they all queue, and each history is dropped before its turn comes.
TEST(Cliff, MissesSustainThemselvesUnlessATierHoldsEverySession) {
  if (testing::kSanitized) GTEST_SKIP() << "long runs";
  Service service = testing::service_of("llama-3.1-70b");
  testing::shrink_cache(service, testing::aggregated("tp2"), 3e6);
  const Workload load =
      Workload{.input = {60'000, 60'000},
               .output = {20, 20},
               .turns = {{200, 200}, {20, 20}, parse_pause("0%:5s,99%:15s,99%:5000s,100%:5000s")},
               .concurrency = 100}
          .within(service.model.max_context);
  const auto recovers = [&] {
    const Plan plan{testing::aggregated("tp2"), load,
                    testing::run(service, testing::aggregated("tp2"), load)};
    EXPECT_GT(plan.measurement.hit_ratio(), 0.95);
    return recovers_from_cold(service, plan, 100);
  };
  EXPECT_FALSE(recovers());
  service.platform.system.cpu.memory *= 4;
  service.options.tiers.host = true;
  EXPECT_TRUE(recovers());
}

}  // namespace
}  // namespace racktwin
