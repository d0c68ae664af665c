#include "racktwin/commands/fleet_file.hpp"

#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(FleetFile, NoServiceGoesAboveItsHallsPowerCap) {
  const testing::ScratchFolder folder;
  folder.write("hall.toml", "power_cap = \"600W\"\n");
  const FleetFile file = read_fleet(folder.write("fleet.toml", R"(site = "hall.toml"
model = "qwen3-8b"
service = [{name = "plain"}, {name = "above", power_cap = "1200W"}, {name = "below", power_cap = "500W"}])"),
                                    {}, {});
  std::vector<double> caps;
  caps.reserve(file.services.size());
  for (const ServiceEntry& each : file.services)
    caps.push_back(each.request.setup.machine.power_cap.value().value());
  EXPECT_EQ(caps, (std::vector<double>{600, 600, 500}));
}

TEST(FleetFile, EachKeyOfACurveComesFromTheNearestTable) {
  const testing::ScratchFolder folder;
  folder.write("day.csv", "hour,who,rps\n0,a,10\n0,b,5\n12,a,10\n12,b,5\n");
  const FleetFile lists = read_fleet(folder.write("lists.toml", R"(model = "qwen3-8b"
request_rate = "9/s"
curve = [1, 0.5]
curve_step = "12h"
service = [{name = "a", curve = ["20%", "200%", "50%"]}, {name = "b", curve_step = "2h"},
           {name = "c", curve_shift = "1h", tenant = [{name = "x", curve = [1, 0.1, 0.1, 0.1]}]}])"),
                                     {}, {});
  const auto levels = [&](int at) { return lists.services[at].tenants.front().demand.levels; };
  EXPECT_EQ(levels(0).period(), 36 * kHour);
  EXPECT_NEAR(levels(0).values[0], 0.1, 0.001);
  EXPECT_EQ(levels(1).period(), 4 * kHour);
  EXPECT_EQ(levels(2).period(), 48 * kHour);
  EXPECT_EQ(levels(2).start, kHour);

  const FleetFile table = read_fleet(folder.write("table.toml", R"(model = "qwen3-8b"
curve = "day.csv"
service = [{name = "a", curve_where = "who=a"}, {name = "b", curve_where = "who=b"},
           {name = "c", tenant = [{name = "x", curve_where = "who=a"}, {name = "y", curve_where = "who=b"}]},
           {name = "d", curve = ["50%", "150%"]}])"),
                                     {}, {});
  EXPECT_EQ(table.services[0].request.load.rate, PerSecond(10));
  EXPECT_EQ(table.services[1].request.load.rate, PerSecond(5));
  EXPECT_EQ(table.services[2].request.load.rate, PerSecond(15));
  EXPECT_NEAR(table.services[2].tenants[0].demand.share, 2 / 3.0, 1e-9);
  EXPECT_FALSE(table.services[3].request.load.rate);
}

TEST(FleetFile, AShareOverOneIsWrittenAsItIsRead) {
  EXPECT_EQ(arguments_of({}, FleetChoice{.scale_margin = 0.5, .growth = 1.5}, declare_fleet_choice),
            (Arguments{"--scale-margin", "0.5", "--growth", "150%"}));
  EXPECT_EQ(arguments_of({}, PlanRequest{.headroom = 2}, declare), (Arguments{"--headroom", "200%"}));
}

}  // namespace
}  // namespace racktwin
