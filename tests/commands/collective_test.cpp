#include "racktwin/commands/collective.hpp"

#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

CollectiveRequest eight_gibibytes(const std::vector<std::string>& faults = {}) {
  return {.faults = faults, .sizes = {8 * kGibibyte, 8 * kGibibyte}};
}

TEST(CollectiveCommand, LabelsBothBandwidths) {
  // Reported: 20,299 us, which is 423.2 GB/s, and 834.6 GB/s on the bus.
  const auto row = to_json(time_collective(eight_gibibytes()))["rows"][0];
  EXPECT_EQ(row["bytes"], 8589934592);
  EXPECT_EQ(row["algorithm"], "in_switch");
  EXPECT_NEAR(row["time_us"].get<double>() / 20'299, 1, 0.1);
  EXPECT_NEAR(row["algbw_bytes_per_s"].get<double>() * row["time_us"].get<double>() / 8589934592e6, 1, 1e-6);
  EXPECT_NEAR(row["busbw_bytes_per_s"].get<double>() / row["algbw_bytes_per_s"].get<double>(), 834.6 / 423.2,
              1e-3);
}

TEST(CollectiveCommand, SwitchesReduceOnlyWhereEveryGpuReachesThem) {
  const auto row_with = [](const std::vector<std::string>& faults) {
    return time_collective(eight_gibibytes(faults)).rows[0];
  };
  const auto healthy = row_with({}).busbw;
  EXPECT_NEAR(row_with({"link:1.1", "link:40.1"}).busbw / healthy, 17.0 / 18, 0.005);
  EXPECT_NEAR(row_with({"link:1.1", "link:40.2"}).busbw / healthy, 16.0 / 18, 0.01);
  std::vector<std::string> one_in_each_plane(18);
  for (int link = 0; link < 18; ++link) one_in_each_plane[link] = fmt::format("link:{}.{}", 2 * link, link);
  EXPECT_EQ(to_json(time_collective(eight_gibibytes(one_in_each_plane)))["rows"][0]["algorithm"], "ring");
}

TEST(CollectiveCommand, LostLinksLeaveTheirShareOfTheBandwidth) {
  const auto share_left = [](const std::string& fault) {
    return time_collective(eight_gibibytes({fault})).rows[0].busbw /
           time_collective(eight_gibibytes()).rows[0].busbw;
  };
  EXPECT_NEAR(share_left("link:17.4"), 17.0 / 18, 0.005);
  EXPECT_NEAR(share_left("switch-tray:2"), 16.0 / 18, 0.01);
  EXPECT_TRUE(
      testing::contains(time_collective(eight_gibibytes({"link:17.4"})).busiest_links.at(0).name, "GPU 17"));
}

TEST(CollectiveCommand, ALostLinkCanStopTheJob) {
  CollectiveRequest request = eight_gibibytes({"link:17.4"});
  request.link_failure = LinkFailure::stop;
  EXPECT_THROW(time_collective(request), Infeasible);
  request.per_domain = 16;
  EXPECT_EQ(time_collective(request).domains, 5) << "GPU 17 is not the job's";
}

TEST(CollectiveCommand, RunsOnTheGpusThatAreLeft) {
  CollectiveRequest request = eight_gibibytes({"tray:3"});
  EXPECT_EQ(time_collective(request).group, (GroupSpan{68, 68}));
  request.budget.racks = 2;
  EXPECT_EQ(time_collective(request).group, (GroupSpan{140, 72}));
}

TEST(CollectiveCommand, ScalesTo100000Gpus) {
  CollectiveRequest request = eight_gibibytes();
  request.budget.gpus = 100'000;
  request.op = Collective::alltoall;
  const CollectiveResult result = time_collective(request);
  EXPECT_LT(result.rows[0].busbw, 50.1 * kGigabytePerSecond);
  EXPECT_FALSE(result.assumptions.empty());
}

TEST(CollectiveCommand, ReadsSizesAsNcclTestsWritesThem) {
  EXPECT_EQ(parse_message_size("4096"), 4 * kKibibyte);
  EXPECT_EQ(parse_message_size("8M"), 8 * kMebibyte);
  EXPECT_EQ(parse_message_size("1G"), kGibibyte);
  EXPECT_EQ(parse_message_size("250MB"), Bytes(250e6));
  EXPECT_EQ(time_collective({.sizes = {8 * kMebibyte, kGibibyte}}).rows.size(), 8U);
  for (const char* bad : {"-1", "1.5", "8X", "", "1e30GB"})
    EXPECT_THROW(parse_message_size(bad), InputError) << bad;
}

TEST(CollectiveCommand, RefusesWhatCannotRun) {
  EXPECT_TRUE(testing::refuses([] { time_collective({.per_domain = 73}); }, "--per-domain"));
  EXPECT_TRUE(
      testing::refuses([] { time_collective({.algorithm = Algorithm::hierarchical}); }, "--algorithm"));
  EXPECT_TRUE(testing::refuses([] { time_collective({.sizes = {kGibibyte, kByte}}); }, "--bytes"));
}

TEST(CollectiveCommand, ATableKeepsGoingPastABadRow) {
  const testing::ScratchFolder folder;
  const AnsweredTable table = answer_collective_table(folder.write("rows.csv",
                                                                   "system,gpus,op,bytes,flags\n"
                                                                   "hgx-h100,8,all_reduce,8192,\n"
                                                                   "hgx-h100,8,all_reduce,8K,cuda_graph\n"
                                                                   ",8,gossip,8192,\n"),
                                                      {});
  EXPECT_EQ(table.header[5], "predicted_time_us");
  EXPECT_NEAR(std::stod(table.rows[0][5]), 17, 2);
  EXPECT_NEAR(std::stod(table.rows[1][5]), 3.6, 0.5);
  EXPECT_TRUE(testing::contains(table.rows[2].back(), "gossip"));
  EXPECT_EQ(table.unanswered, 1);
}

TEST(CollectiveCommand, SimulatesATableOfTransfers) {
  const testing::ScratchFolder folder;
  const std::string path =
      folder.write("flows.csv", "from,to,bytes,start_us\n1,0,900MB,\ngpu:2,0,900MB,0\nhost:4,4,225MB,50\n");
  const AnsweredTable table = simulate_flow_table(path, {});
  EXPECT_EQ(table.rows[0][4], "2000.000");
  EXPECT_EQ(table.rows[2][4], "1050.000");
  EXPECT_THROW(simulate_flow_table(path, {.faults = {"gpu:1"}}), Infeasible);
  EXPECT_TRUE(testing::refuses(
      [&] { simulate_flow_table(folder.write("bad.csv", "from,to,bytes\nnic:1,0,8\n"), {}); }, "bad.csv:2"));
}

}  // namespace
}  // namespace racktwin
