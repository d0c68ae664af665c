#include "racktwin/hardware/health.hpp"

#include <gtest/gtest.h>

#include <bit>

#include "racktwin/core/error.hpp"

namespace racktwin {
namespace {

using Counts = std::vector<int>;

Counts usable(const std::string& name, const std::vector<std::string>& faults, int gpus,
              LinkFailure policy = LinkFailure::degrade) {
  const System system = load_system(name);
  return usable_gpus_per_domain(system, parse_faults(faults, system, gpus, policy), gpus);
}

std::string refusal(const std::string& fault, const std::string& name = "gb200-nvl72") {
  try {
    parse_faults({fault}, load_system(name), 72);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Health, ABudgetFillsDomainsInOrder) {
  EXPECT_EQ(usable("gb200-nvl72", {}, 100), (Counts{72, 28}));
  EXPECT_EQ(usable("hgx-h100", {"tray:1", "gpu:16"}, 20), (Counts{8, 0, 3}));
}

TEST(Health, ALostTrayLeaves68) {
  EXPECT_EQ(usable("gb200-nvl72", {"tray:3"}, 72), Counts{68});
  EXPECT_EQ(usable("gb200-nvl72", {"tray:3", "leak:3", "gpu:12"}, 72), Counts{68});
}

TEST(Health, LostLinksCostGpusOnlyWhenJobsStop) {
  const std::vector<std::string> faults{"link:17.4", "switch_tray:9"};
  EXPECT_EQ(usable("gb200-nvl72", faults, 144), (Counts{72, 72}));
  EXPECT_EQ(usable("gb200-nvl72", faults, 144, parse_link_failure("stop")), (Counts{71, 0}));
}

TEST(Health, AGpuWithoutLinksIsLostUnderEitherPolicy) {
  std::vector<std::string> faults;
  faults.reserve(18);
  for (int link = 0; link < 18; ++link) faults.push_back("link:5." + std::to_string(link));
  EXPECT_EQ(usable("gb200-nvl72", faults, 72), Counts{71});
}

TEST(Health, ASwitchTrayTakesTwoLinksFromEachGpuOfItsRack) {
  const System system = load_system("gb200-nvl36x2");
  const Health health = parse_faults({"switch-tray:10"}, system, 72);
  EXPECT_EQ(std::popcount(live_links(system, health, 35)), 18);
  EXPECT_EQ(live_links(system, health, 36), 0b11'1111'1111'1111'0011U);
}

TEST(Health, ASpineTrayTakesTrunksAndNoLinks) {
  const System system = load_system("gb200-nvl576");
  const Health health = parse_faults({"switch-tray:200"}, system, 576);
  EXPECT_EQ(std::popcount(live_links(system, health, 575)), 18);
  EXPECT_DOUBLE_EQ(live_trunk_share(system, health, 0), 71.0 / 72);
}

TEST(Health, AFaultMayHaveATimeAndARepairTime) {
  const System system = load_system("gb200-nvl72");
  const Fault link = parse_fault("link:17.4@1.2e+2s+10min", system, 72);
  EXPECT_EQ(to_string(link), "link:17.4");
  EXPECT_EQ(link.at, Seconds(120));
  EXPECT_EQ(link.repair, Seconds(600));
  const Health health =
      health_after({parse_fault("pump:1@60s", system, 72), parse_fault("leak:3", system, 72)});
  EXPECT_EQ(health.pumps, Counts{1});
  EXPECT_EQ(health.leaks, Counts{3});
  EXPECT_EQ(health.trays, Counts{3});
}

TEST(Health, RefusalsNameTheMend) {
  for (const auto& [fault, words] :
       std::vector<std::pair<std::string, std::string>>{{"gpu:72", "0 to 71"},
                                                        {"tray:18", "0 to 17"},
                                                        {"switch-tray:9", "0 to 8"},
                                                        {"link:3.18", "0 to 17"},
                                                        {"link:3", "link:17.4"},
                                                        {"tray", "tray:3"},
                                                        {"trey:1", "tray"},
                                                        {"gpu:-1", "gpu:-1"},
                                                        {"pump:0", "`site`"},
                                                        {"tray:3@120", "unit"},
                                                        {"tray:3@120s", "`replay`"}}) {
    EXPECT_NE(refusal(fault).find(words), std::string::npos) << refusal(fault);
  }
  EXPECT_NE(refusal("switch-tray:0", "hgx-h100").find("no switch trays"), std::string::npos);
}

}  // namespace
}  // namespace racktwin
