#include "racktwin/fleet/packing.hpp"

#include <map>

#include "racktwin/core/random.hpp"
#include "support/support.hpp"

namespace racktwin::fleet {
namespace {

const RackKind kRack{72, 72, 4, 72 * kDollarPerHour};

// By dynamic programming over subsets.
int fewest_bins(const std::vector<int>& blocks, int capacity) {
  std::vector<std::pair<int, int>> best(1U << blocks.size(), {1000, 0});  // bins, and the last one's load
  best[0] = {0, capacity};
  for (unsigned set = 1; set < best.size(); ++set) {
    for (std::size_t last = 0; last < blocks.size(); ++last) {
      if ((set >> last & 1U) == 0) continue;
      const auto [bins, load] = best[set ^ 1U << last];
      best[set] = std::min(best[set], load + blocks[last] <= capacity ? std::pair(bins, load + blocks[last])
                                                                      : std::pair(bins + 1, blocks[last]));
    }
  }
  return best.back().first;
}

double cheapest_of_all(std::span<const RackKind> kinds, std::span<const std::vector<Option>> services,
                       const std::vector<std::vector<int>>& blocks) {
  double cost = services.empty() ? 0 : 1e9;
  for (std::size_t kind = 0; services.empty() && kind < kinds.size(); ++kind) {
    const int per_rack = kinds[kind].seats_per_rack / kinds[kind].seats_per_domain;
    const int racks = (fewest_bins(blocks[kind], kinds[kind].seats_per_domain) + per_rack - 1) / per_rack;
    cost += kinds[kind].price / kDollarPerHour * racks;
  }
  for (const Option& option : services.empty() ? std::vector<Option>() : services.front()) {
    std::vector<std::vector<int>> with = blocks;
    std::ranges::copy(option.blocks, std::back_inserter(with[option.kind]));
    cost = std::min(cost, cheapest_of_all(kinds, services.subspan(1), with));
  }
  return cost;
}

TEST(Packing, EqualsExhaustiveSearch) {
  const std::vector<RackKind> kinds = {kRack, {8, 32, 8, 20 * kDollarPerHour}};
  Random random(1, "packing");
  for (int trial = 0; trial < (testing::kSanitized ? 20 : 150); ++trial) {
    std::vector<std::vector<Option>> services(random.between(1, 5));
    for (std::vector<Option>& options : services) {
      options.resize(random.between(1, 2));
      for (Option& option : options) {
        option.kind = random.uniform() < 0.8 ? 0 : 1;
        option.blocks.resize(random.between(1, 2));
        for (int& gpus : option.blocks)
          gpus = option.kind == 0 ? random.between(10, 44) : random.between(1, 8);
      }
    }
    const Packing packing = *pack(kinds, services);
    EXPECT_TRUE(packing.is_exhaustive);
    EXPECT_NEAR(72 * packing.racks[0] + 20 * packing.racks[1], cheapest_of_all(kinds, services, {{}, {}}),
                1e-6)
        << trial;
    std::map<std::pair<int, int>, int> loads;
    for (std::size_t at = 0; at < services.size(); ++at) {
      const Option& option = services[at][packing.choices[at]];
      const RackKind& kind = kinds[option.kind];
      for (std::size_t block = 0; block < option.blocks.size(); ++block) {
        const std::pair domain(option.kind, packing.domains[at][block]);
        EXPECT_LE(loads[domain] += option.blocks[block], kind.seats_per_domain);
        EXPECT_LT(domain.second * kind.seats_per_domain, packing.racks[option.kind] * kind.seats_per_rack);
      }
    }
  }
}

int racks_for(RackKind kind, const std::vector<int>& blocks, Part survives = Part::none) {
  kind.survives = survives;
  return pack({&kind, 1}, std::vector<std::vector<Option>>{{{0, blocks}}})->racks.front();
}

TEST(Packing, BeatsFirstFit) {
  // First fit decreasing pairs the two 32s, and needs a third rack.
  EXPECT_EQ(racks_for(kRack, {32, 32, 20, 20, 20, 20}), 2);
}

TEST(Packing, TakesAWorsePlanThatSavesARack) {
  const std::vector<Option> options = {{0, {40}}, {0, {24, 24}}};
  const Packing packing = *pack({&kRack, 1}, std::vector(3, options));
  EXPECT_EQ(packing.racks.front(), 2);
  EXPECT_EQ(std::ranges::count(packing.choices, 1), 1);
}

TEST(Packing, KeepsTheCheaperKindOfSpare) {
  EXPECT_EQ(racks_for(kRack, {64, 4}, Part::tray), 1);
  EXPECT_EQ(racks_for(kRack, {72}, Part::tray), 2);
  // A tray in each would take an eleventh rack, and one spare worker does not.
  EXPECT_EQ(racks_for(kRack, std::vector(89, 8), Part::tray), 10);
  EXPECT_EQ(racks_for(kRack, {40, 40}, Part::rack), 3);
}

TEST(Packing, CountsTheRacksOfALargerDomain) {
  const RackKind superpod{576, 72, 4, kRack.price};
  EXPECT_EQ(racks_for(superpod, {100, 40}), 2);
  EXPECT_EQ(racks_for(superpod, {400, 400}), 8 + 6);
}

}  // namespace
}  // namespace racktwin::fleet
