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

}  // namespace
}  // namespace racktwin
