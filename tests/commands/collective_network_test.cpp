#include "racktwin/commands/collective.hpp"
#include "racktwin/fabric/coefficients.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

CollectiveResult on_servers(Collective op, int gpus, Bytes size, const NetworkChoice& network = {}) {
  CollectiveRequest request{.system = "hgx-h100", .network = network, .op = op, .sizes = {size, size}};
  request.budget.gpus = gpus;
  return time_collective(request);
}

TEST(CollectiveNetwork, AGatherRunsAtTheRateOfAServersNics) {
  const auto gbs = [](const NetworkChoice& network) {
    return on_servers(Collective::all_gather, 16, 16 * kGibibyte, network).rows[0].busbw / kGigabytePerSecond;
  };
  EXPECT_NEAR(gbs({}), 8 * 50, 30);
  EXPECT_NEAR(gbs({.nics_per_gpu = 0.5}), 4 * 50, 15);
  EXPECT_NEAR(gbs({.nic_bandwidth = 12.5 * kGigabytePerSecond}), 8 * 12.5, 7);
  EXPECT_NEAR(gbs({.kind = "tcpxo"}), 8 * 25, 15);
  EXPECT_NEAR(gbs({.kind = "tcpx"}), 4 * 25, 7);
}

TEST(CollectiveNetwork, OversubscriptionCostsOnlyWhatLeavesALeaf) {
  const auto wire = [](const NetworkChoice& network) {
    return on_servers(Collective::alltoall, 128, kGibibyte, network).rows[0].cost.wire_bound;
  };
  EXPECT_EQ(wire({.oversubscription = 3}), wire({}));
  // Four servers fill a leaf, so 12 of the other 15 are beyond it.
  EXPECT_NEAR(wire({.oversubscription = 3, .rails = 1}) / wire({}), 3 * 12.0 / 15, 1e-9);
  EXPECT_EQ(wire({.oversubscription = 3, .trays_per_leaf = 4}), wire({.oversubscription = 3, .rails = 1}));
}

TEST(CollectiveNetwork, ScaleCostsBandwidthAndCertainty) {
  for (const Collective op : {Collective::all_reduce, Collective::all_gather, Collective::alltoall}) {
    const CollectiveResult few = on_servers(op, 32, 16 * kGibibyte);
    const CollectiveResult many = on_servers(op, 4096, 16 * kGibibyte);
    const auto of_wire = [](const CollectiveRow& row) { return row.cost.wire_bound / row.cost.time; };
    const auto width = [](const CollectiveRow& row) { return row.interval.high / row.cost.time; };
    EXPECT_LT(of_wire(many.rows[0]), of_wire(few.rows[0]));
    EXPECT_GT(width(many.rows[0]), width(few.rows[0]));
    EXPECT_TRUE(few.assumptions.empty());
    EXPECT_FALSE(many.assumptions.empty());
    EXPECT_LT(on_servers(op, 4096, 16 * kGibibyte, {.kind = "roce"}).rows[0].busbw, many.rows[0].busbw);
  }
}

TEST(CollectiveNetwork, IntervalsHoldTheAnswerAndRespectTheWire) {
  for (const int gpus : {1, 8, 16, 2048}) {
    for (const Collective op : {Collective::all_reduce, Collective::alltoall}) {
      const auto row = to_json(on_servers(op, gpus, kGibibyte))["rows"][0];
      for (const char* key : {"time_us", "busbw_bytes_per_s"}) {
        EXPECT_LE(row["interval_80"][key]["low"].get<double>(), row[key].get<double>());
        EXPECT_GE(row["interval_80"][key]["high"].get<double>(), row[key].get<double>());
      }
      EXPECT_GE(row["interval_80"]["time_us"]["low"].get<double>(), row["wire_bound_us"].get<double>());
    }
  }
}

TEST(CollectiveNetwork, ATableStatesEachRowsNetwork) {
  const testing::ScratchFolder folder;
  const std::string path = folder.write("rows.csv",
                                        "gpus;op;bytes;Scale out;nics_per_gpu\n"
                                        "16;all_gather;1G;NDR IB;\n"
                                        "16;all_gather;1G;;\n"
                                        "16;all_gather;1G;GPUDirect-TCPXO;\n"
                                        "16;all_gather;1G;Slingshot 11;0,5\n"
                                        "16;all_gather;1G;;0\n");
  const AnsweredTable table =
      answer_collective_table(path, {.system = "hgx-h100", .network = {.kind = "efa"}});
  const auto expect_like = [&](std::size_t row, const NetworkChoice& network) {
    const Seconds time = on_servers(Collective::all_gather, 16, kGibibyte, network).rows[0].cost.time;
    EXPECT_NEAR(std::stod(table.rows[row][5]), time / kMicrosecond, 0.01) << row;
  };
  expect_like(0, {});
  expect_like(1, {.kind = "efa"});
  expect_like(2, {.kind = "tcpxo"});
  expect_like(3, {.kind = "efa", .nics_per_gpu = 0.5});
  EXPECT_TRUE(testing::contains(table.rows[3][9], "this kind of network"));
  EXPECT_TRUE(testing::contains(table.rows[4].back(), "rows.csv:6"));
}

TEST(CollectiveNetwork, ASystemFileStatesIt) {
  const testing::ScratchFolder folder;
  const auto load = [&](const std::string& keys) {
    return load_system(folder.write("site.toml", "base = \"hgx-h100\"\n[scale_out]\n" + keys));
  };
  const Fabric fabric(load("kind = \"efa\"\nnics_per_gpu = 0.5\nrails = 2\n"));
  EXPECT_EQ(fabric.collective(Collective::alltoall, kGibibyte, {128, 8}, Caller::nccl).time,
            on_servers(Collective::alltoall, 128, kGibibyte, {.kind = "efa", .nics_per_gpu = 0.5, .rails = 2})
                .rows[0]
                .cost.time);
  EXPECT_TRUE(testing::refuses([&] { load("rails = 3\n"); }, "divisor"));
  EXPECT_TRUE(testing::refuses([&] { return Fabric(load("kind = \"pigeon\"\n")); }, "scale_out.kind"));
  EXPECT_TRUE(testing::refuses([] { on_servers(Collective::alltoall, 16, kByte, {.rails = 3}); }, "--rails"));
  EXPECT_TRUE(testing::refuses([] { on_servers(Collective::alltoall, 16, kByte, {.kind = "rocky"}); },
                               "--scale-out"));
}

TEST(CollectiveNetwork, CoefficientsThatSayNothingOfScaleStillOpen) {
  const testing::ScratchFolder folder;
  const NetworkCoefficients network = load_network_coefficients(folder.write(
      "network.toml",
      "format = 1\n[network]\nhop_us = 10\nshare = 0.9\nfill_us = 50\ntree_hop_us = 40\ntree_fill_us = 9\n"
      "relay_rank_us = 2\nrelay_share = 0.9\npeer_us = 5\nalltoall_share = 0.7\nexchange_share = 0.6\n"));
  EXPECT_EQ(network.low_latency_share, 0.7);
  EXPECT_EQ(network.incast_loss, 0);
}

}  // namespace
}  // namespace racktwin
