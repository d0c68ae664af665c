#include "racktwin/fabric/fabric.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "racktwin/core/random.hpp"

namespace racktwin {
namespace {

constexpr GroupSpan kRack{72, 72};

Fabric rack_with(const std::vector<std::string>& faults, LinkFailure policy = LinkFailure::degrade) {
  const System system = load_system("gb200-nvl72");
  return Fabric(system, parse_faults(faults, system, 72, policy));
}

GroupSpan random_group(Random& random, const System& system) {
  const int ranks = 1 + static_cast<int>(std::pow(100'000, random.uniform()));
  return {ranks, random.between(1, std::min(ranks, system.gpus_per_domain()))};
}

// A rank can take in no more than its links and its NIC carry together.
Seconds least_time_to_receive(Bytes size, const System& system) {
  return size / (system.nvlink.gpu_bandwidth() + system.scale_out.nic_bandwidth);
}

TEST(Fabric, NoCollectiveBeatsItsWireOrGainsFromMoreBytes) {
  Random random(1, "collectives");
  for (const std::string& name : system_names()) {
    const System system = load_system(name);
    const Fabric fabric(system);
    for (int trial = 0; trial < 2000; ++trial) {
      const auto op = static_cast<Collective>(random.between(0, 5));
      const auto caller = static_cast<Caller>(random.between(0, 1));
      const GroupSpan group = random_group(random, system);
      const Bytes size(std::pow(1e12, random.uniform()));
      const TransferCost cost = fabric.collective(op, size, group, caller);
      ASSERT_GE(cost.time, cost.wire_bound) << name;
      ASSERT_GT(cost.time, cost.latency) << name;
      ASSERT_GE(cost.time, least_time_to_receive(size * (group.ranks - 1) / group.ranks, system)) << name;
      ASSERT_GE(fabric.collective(op, size * (1 + random.uniform()), group, caller).time, cost.time) << name;
    }
  }
}

TEST(Fabric, NoExchangeBeatsItsWireOrGainsFromMoreTokens) {
  Random random(1, "exchanges");
  for (const std::string& name : system_names()) {
    const System system = load_system(name);
    const Fabric fabric(system);
    for (int trial = 0; trial < 2000; ++trial) {
      const ExpertExchange exchange{.group = random_group(random, system),
                                    .tokens = std::pow(16'000, random.uniform()),
                                    .bytes_per_token = Bytes(random.between(500, 16'000)),
                                    .top_k = random.between(1, 22),
                                    .receive_ratio = 2 * random.uniform(),
                                    .library = static_cast<ExchangeLibrary>(random.between(0, 4))};
      ExpertExchange larger = exchange;
      larger.tokens *= 1 + random.uniform();
      for (const auto direction : {&Fabric::dispatch, &Fabric::combine}) {
        const TransferCost cost = (fabric.*direction)(exchange);
        ASSERT_GE(cost.time, cost.wire_bound) << name;
        ASSERT_GE(cost.time, least_time_to_receive(exchange.bytes_per_token * exchange.tokens * 0.5, system));
        ASSERT_GE((fabric.*direction)(larger).time, cost.time) << name;
      }
    }
  }
}

TEST(Fabric, AMeshUsesOnlyTheLinksWithinTheGroup) {
  const Fabric mesh(load_system("mi355x"));
  const Seconds one_link = kGibibyte / (76.8 * kGigabytePerSecond);
  for (const int ranks : {2, 4, 8}) {
    // Each rank sends 2(n - 1)/n of the buffer, over n - 1 links.
    const TransferCost cost =
        mesh.collective(Collective::all_reduce, kGibibyte, {ranks, ranks}, Caller::nccl);
    EXPECT_NEAR(cost.wire_bound / one_link, 2.0 / ranks, 1e-9);
    EXPECT_FALSE(cost.assumption.empty());
  }
  EXPECT_NEAR(mesh.send(kGibibyte, false).wire_bound / one_link, 1, 1e-9);
  EXPECT_FALSE(mesh.collective_by(Algorithm::in_switch, Collective::all_reduce, kGibibyte, {8, 8}));
}

TEST(Fabric, OneRankOrNoBytesCostNothing) {
  const Fabric fabric = rack_with({});
  EXPECT_EQ(fabric.collective(Collective::all_reduce, kGibibyte, {1, 1}, Caller::nccl).time, Seconds());
  EXPECT_EQ(fabric.collective(Collective::alltoall, Bytes(), kRack, Caller::engine).time, Seconds());
  EXPECT_EQ(fabric.dispatch({.group = {1, 1}, .tokens = 9, .bytes_per_token = kKibibyte, .top_k = 8}).time,
            Seconds());
  EXPECT_EQ(fabric.combine({.group = kRack, .tokens = 0, .bytes_per_token = kKibibyte, .top_k = 8}).time,
            Seconds());
  EXPECT_EQ(fabric.send(Bytes(), true).time, Seconds());
}

TEST(Fabric, ParallelLinksAddUpAndLostOnesAreSubtracted) {
  const auto ceiling = [](const Fabric& fabric) {
    return kGigabyte / fabric.send(kGigabyte, false).wire_bound / kGigabytePerSecond;
  };
  EXPECT_NEAR(ceiling(rack_with({})), 900, 1e-9);
  EXPECT_NEAR(ceiling(rack_with({"link:17.4"})), 850, 1e-9);
  EXPECT_NEAR(ceiling(rack_with({"switch-tray:2"})), 800, 1e-9);
  EXPECT_NEAR(ceiling(rack_with({"switch-tray:2", "link:17.4"})), 800, 1e-9) << "that link went to that tray";
  EXPECT_NEAR(ceiling(rack_with({"link:17.4", "tray:4"})), 900, 1e-9) << "that GPU is gone";
  EXPECT_NEAR(ceiling(rack_with({"link:17.4"}, LinkFailure::stop)), 900, 1e-9);
}

TEST(Fabric, AScatteredCopyIsLimitedByItsPieces) {
  const TransferCost cost = rack_with({}).send(4.9 * kGigabyte, false, 112'000);
  EXPECT_NEAR(cost.wire_bound / kMillisecond, 5.4, 0.05);
  EXPECT_NEAR(cost.latency / kMillisecond, 112, 0.01);
  EXPECT_GT(cost.time, cost.wire_bound + cost.latency);
  EXPECT_FALSE(cost.assumption.empty());
}

TEST(Fabric, BytesSentFollowTheAlgorithm) {
  const Bytes size(800);
  EXPECT_EQ(bytes_sent(Collective::all_reduce, Algorithm::ring, size, 8), Bytes(8 * 14 * 100));
  EXPECT_EQ(bytes_sent(Collective::all_reduce, Algorithm::in_switch, size, 8), Bytes(8 * (800 + 100)));
  EXPECT_EQ(bytes_sent(Collective::all_gather, Algorithm::ring, size, 8), Bytes(8 * 7 * 100));
  EXPECT_EQ(bytes_sent(Collective::all_gather, Algorithm::in_switch, size, 8), Bytes(8 * 100));
  EXPECT_EQ(bytes_sent(Collective::alltoall, Algorithm::direct, size, 8), Bytes(8 * 7 * 100));
  EXPECT_EQ(bytes_sent(Collective::all_reduce, Algorithm::in_switch, size, 1), Bytes());
}

}  // namespace
}  // namespace racktwin
