#include "racktwin/cost/expert_load.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/random.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

// Popularity is a sum of exponentials, a gamma of skew 1 / sqrt(terms). Spare slots go to whichever expert is
// hottest for each replica, and slots are placed at random.
std::vector<double> draw_slots(Random& random, const ExpertSpread& spread) {
  const int terms = spread.skew > 0 ? static_cast<int>(std::lround(1 / (spread.skew * spread.skew))) : 0;
  std::vector<double> per_replica(spread.experts, terms == 0 ? 1 : 0);
  for (double& each : per_replica) {
    for (int term = 0; term < terms; ++term) each += random.exponential();
  }
  std::vector<int> replicas(spread.experts, 1);
  for (int spare = spread.ranks * spread.slots_per_rank - spread.experts; spare > 0; --spare) {
    const auto hottest = std::ranges::max_element(per_replica) - per_replica.begin();
    per_replica[hottest] *= replicas[hottest] / (replicas[hottest] + 1.0);
    ++replicas[hottest];
  }
  std::vector<double> slots;
  for (int expert = 0; expert < spread.experts; ++expert)
    slots.insert(slots.end(), replicas[expert], per_replica[expert]);
  for (int at = std::ssize(slots) - 1; at > 0; --at) std::swap(slots[at], slots[random.between(0, at)]);
  return slots;
}

ExpertLoad route_once(Random& random, const ExpertSpread& spread, int tokens) {
  std::vector<double> edges = draw_slots(random, spread);
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
  std::vector<int> last_token(edges.size(), -1), assignments(spread.ranks), active(spread.ranks);
  for (int token = 0; token < tokens; ++token) {
    for (int chosen = 0; chosen < spread.top_k;) {
      const auto slot = std::ranges::upper_bound(edges, random.uniform() * edges.back()) - edges.begin();
      if (last_token[slot] == token) continue;
      if (last_token[slot] < 0) ++active[slot / spread.slots_per_rank];
      ++assignments[slot / spread.slots_per_rank];
      last_token[slot] = token;
      ++chosen;
    }
  }
  return {1.0 * tokens, 1.0 * std::ranges::max(assignments), 1.0 * std::ranges::max(active)};
}

TEST(ExpertLoad, OneRankWakesTheExpertsThatUniformRoutingDoes) {
  EXPECT_NEAR(busiest_rank_load({8, 2, 1, 8}, 3).active, 4.625, 1e-9);
  EXPECT_NEAR(busiest_rank_load({256, 8, 1, 256}, 32).active, 163.3, 0.05);
  EXPECT_DOUBLE_EQ(busiest_rank_load({256, 8, 1, 256}, 32).assignments, 256);
}

TEST(ExpertLoad, OneTokenWakesTopKExpertsWhateverTheSkew) {
  EXPECT_NEAR(busiest_rank_load({128, 4, 1, 128, 1.5}, 1).active, 4, 1e-9);
}

TEST(ExpertLoad, NoTokensAreNoLoad) {
  const ExpertLoad load = busiest_rank_load({256, 8, 32, 8, 0.5}, 0);
  EXPECT_EQ(load.assignments, 0);
  EXPECT_EQ(load.active, 0);
}

TEST(ExpertLoad, MatchesMonteCarlo) {
  const std::vector<ExpertSpread> spreads = {{256, 8, 8, 32, 0},   {256, 8, 32, 8, 0.5}, {256, 8, 48, 6, 1},
                                             {256, 8, 72, 4, 0.5}, {128, 4, 4, 32, 1},   {256, 8, 1, 256, 1},
                                             {8, 2, 2, 4, 0}};
  Random random(1, "routing");
  for (const ExpertSpread& spread : spreads) {
    for (const int tokens : {1, 8, 64, 256}) {
      const int draws = tokens < 64 ? 100 : 30;
      ExpertLoad mean;
      for (int draw = 0; draw < draws; ++draw) {
        const ExpertLoad once = route_once(random, spread, tokens);
        mean.assignments += once.assignments / draws;
        mean.active += once.active / draws;
      }
      const ExpertLoad load = busiest_rank_load(spread, tokens);
      SCOPED_TRACE(::testing::Message() << spread.ranks << " ranks, " << tokens << " tokens");
      EXPECT_NEAR(load.assignments / mean.assignments, 1, 0.12);
      EXPECT_NEAR(load.active / mean.active, 1, 0.12);
    }
  }
}

TEST(ExpertLoad, SpareSlotsLevelTheSkew) {
  EXPECT_LT(busiest_rank_load({256, 8, 32, 9, 1}, 4096).assignments,
            0.9 * busiest_rank_load({256, 8, 32, 8, 1}, 4096).assignments);
}

TEST(ExpertLoad, GrowsWithTokensAndStaysWithinWhatIsPossible) {
  Random random(2, "spreads");
  for (int trial = 0; trial < 500; ++trial) {
    ExpertSpread spread{.experts = random.between(2, 512), .ranks = random.between(1, 72)};
    spread.top_k = random.between(1, std::min(spread.experts, 22));
    spread.slots_per_rank = divide_up(spread.experts, spread.ranks) + random.between(0, 2);
    spread.skew = trial % 2 * 2 * random.uniform();
    ExpertLoad before;
    for (int step = -5; step < 50; ++step) {
      const double tokens = std::pow(1.25, step);
      const ExpertLoad load = busiest_rank_load(spread, tokens);
      ASSERT_GE(load.assignments, before.assignments) << trial;
      ASSERT_GE(load.active, before.active - 1e-9) << trial;
      ASSERT_GE(load.assignments * spread.ranks, tokens * spread.top_k * (1 - 1e-9));
      ASSERT_LE(load.assignments, tokens * spread.top_k * (1 + 1e-9));
      ASSERT_LE(load.active, std::min<double>(spread.slots_per_rank, load.assignments) + 1e-9);
      before = load;
    }
  }
}

}  // namespace
}  // namespace racktwin
