#include "racktwin/commands/claims.hpp"

#include <algorithm>

#include "support/support.hpp"

namespace racktwin {
namespace {

// The ratios are predictions and nothing is tuned towards them, so only what physics fixes is expected here.
TEST(Claims, FollowFromThePartsAndStayWithinTheirBounds) {
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const ClaimsResult result = check_claims();
  const auto ours = [&](const char* name) {
    return std::ranges::find(result.claims, name, &Claim::name)->ours.value();
  };
  EXPECT_DOUBLE_EQ(ours("NVLink bandwidth"), 72 * 1.8);
  EXPECT_DOUBLE_EQ(ours("FP4 arithmetic"), 0.72);
  EXPECT_NEAR(ours("Memory"), 14.3 + 17.3, 0.1);
  EXPECT_NEAR(ours("Heat to liquid"), 87.5, 2.5);
  EXPECT_NEAR(ours("Power that copper saves"), 648 * 0.03, 1e-9);
  EXPECT_GT(ours("Training against H100"), 1);
  // A GB200 draws more than an H100, so it gains less for each joule than for each GPU.
  EXPECT_LT(ours("Energy against H100"), ours("Inference against H100"));
  for (const InferenceLadder& ladder : result.ladders) {
    for (std::size_t step = 0; step < 3; ++step)
      EXPECT_GE(ladder.ratio(step, step + 1).value_or(1), 0.99) << ladder.kv_heads;
  }
}

}  // namespace
}  // namespace racktwin
