#include "racktwin/workload/curve.hpp"

#include <fmt/core.h>
#include "support/support.hpp"

namespace racktwin {
namespace {

Curve curve_from(std::string_view text, const std::string& where = "") {
  const testing::ScratchFolder folder;
  return read_curve(folder.write("curve.csv", text), where);
}

TEST(Curve, ReadsTheSameDayFromAnyTable) {
  for (const char* text :
       {"hour,rps\n0,1\n8,2.5\n16,4\n", "Time_s;Requests per s\r\n57600;4\r\n0;1\r\n28800;2,5\r\n",
        "timestamp,requests\n2026-03-02 00:00,28800\n2026-03-02 08:00,72000\n2026-03-02 16:00,115200\n",
        "Time,rps\n1767225600000,1\n1767254400000,2.5\n1767283200000,4\n",
        "date,hour,rps\n2026-03-02,0,1\n2026-03-02,8,2.5\n2026-03-02,16,4\n",
        "date,hour,rps\n14/03/2026,0,1\n14/03/2026,8,2.5\n14/03/2026,16,4\n",
        "time,rpm\n00:00,60\n08:00,150\n16:00,240\n", "hour,client,qps\n0,a,1\n8,a,2\n8,b,0.5\n16,b,4\n"}) {
    const Curve curve = curve_from(text);
    ASSERT_EQ(curve.values.size(), 3) << text;
    EXPECT_NEAR(curve.at(4 * kHour), 1, 1e-6) << text;
    EXPECT_NEAR(curve.at(8 * kHour), 1.75, 1e-6) << text;
    EXPECT_NEAR(curve.at(kDay), 2.5, 1e-6) << text;
  }
  EXPECT_EQ(curve_from("date,hour,rps\n2026-03-02,0,1\n2026-03-02,12,2\n2026-03-03,0,3\n").values,
            (std::vector<double>{1, 2, 3}));
}

TEST(Curve, AClientKeepsItsServicesPeriodAndIsIdleWithoutARow) {
  std::string text = "service,client,time_s,rate\nother,x,900000,1\nchat,y,600,2\n";
  for (int time = 0; time < 86'400; time += 600) text += fmt::format("chat,x,{},1\n", time);
  const Curve curve = curve_from(text, "service = chat, client=y");
  EXPECT_EQ(curve.period(), kDay);
  EXPECT_EQ(curve.at(Seconds(1199)), 2);
  EXPECT_EQ(curve.mean(Seconds(), Seconds(2400)), 0.5);
}

TEST(Curve, RefusesWhatCouldBeReadTwoWays) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"service,hour,rps\na,0,1\nb,0,2\n", "several services"},
           {"hour,rps\n0,1\n1,2\n1,2\n", "comes twice"},
           {"date,rps\n01/02/2026,1\n02/02/2026,2\n", "day or its month"},
           {"time,rps\n0,1\n12,2\n", "has no unit"},
           {"hour,rps\n9,1\n10,2\n", "covers only"},
           {"hour,rps\n0,1\n8,2\n9,5\n23,1\n", "give each a row"},
           {"hour,rps\n0,1\n1,-2\n", "below zero"},
           {"hour,rps\n0,1\n1e308,2\n", "too large"},
           {"hour,rps\n0,0\n12,0\n", "no requests"}})
    EXPECT_TRUE(testing::refuses([&, table = text] { curve_from(table); }, cause)) << text;
}

}  // namespace
}  // namespace racktwin
