#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/exchange_forms.hpp"
#include "racktwin/fabric/traffic.hpp"
#include "racktwin/placement/ranks.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using Transfers = std::vector<Transfer>;
using Faults = std::vector<std::string>;

Topology topology_with(const Faults& faults, const std::string& name = "gb200-nvl72") {
  const System system = load_system(name);
  return {system, parse_faults(faults, system, 576)};
}

// GB/s, of one gigabyte, for the transfer that ends last.
double slowest_rate(Topology topology, const Transfers& transfers) {
  return 1 / std::ranges::max(topology.simulate(transfers)).value();
}

Transfer gigabyte(int from, int to) {
  return {{from}, {to}, kGigabyte};
}

TEST(Topology, APairHasThePlanesThatWorkAtBothEnds) {
  const Transfers pair{gigabyte(17, 40)};
  EXPECT_NEAR(slowest_rate(topology_with({}), pair), 900, 1e-6);
  EXPECT_NEAR(slowest_rate(topology_with({"link:17.4"}), pair), 850, 1e-6);
  EXPECT_NEAR(slowest_rate(topology_with({"link:16.4"}), pair), 900, 1e-6);
  EXPECT_NEAR(slowest_rate(topology_with({"link:17.4", "link:40.9"}), pair), 800, 1e-6);
  EXPECT_NEAR(slowest_rate(topology_with({"switch-tray:2"}), pair), 800, 1e-6);
  EXPECT_THROW(slowest_rate(topology_with({"tray:4"}), pair), Infeasible);
}

TEST(Topology, IncastSharesTheReceiversLinks) {
  Transfers transfers;
  for (int gpu = 1; gpu <= 9; ++gpu) transfers.push_back(gigabyte(gpu, 0));
  EXPECT_NEAR(slowest_rate(topology_with({}), transfers), 100, 1e-6);
}

TEST(Topology, TwoJobsOnOneRackDoNotMeet) {
  RankPlaces first = place_ranks({16, 16}, 72);
  const Transfers alone = collective_traffic(Collective::alltoall, Algorithm::direct, kGigabyte, first);
  Transfers both = alone;
  for (Transfer transfer : alone)
    both.push_back({{transfer.from.gpu + 16}, {transfer.to.gpu + 16}, transfer.size});
  EXPECT_NEAR(slowest_rate(topology_with({}), both), slowest_rate(topology_with({}), alone), 1e-6);
}

TEST(Topology, AHandOffBesideOtherTrafficGetsHalf) {
  const std::vector<Seconds> ends = topology_with({}).simulate({gigabyte(0, 8), {{1}, {8}, 100 * kGigabyte}});
  EXPECT_NEAR(1 / ends[0].value(), 450, 1e-6);
}

TEST(Topology, ASuperchipsGpusShareTheirCpu) {
  const auto load = [](int gpu) { return Transfer{{gpu, Endpoint::Kind::host}, {gpu}, kGigabyte}; };
  const auto store = [](int gpu) { return Transfer{{gpu}, {gpu, Endpoint::Kind::host}, kGigabyte}; };
  EXPECT_NEAR(slowest_rate(topology_with({}), {load(0), store(0), load(2), store(2)}), 225, 1e-6);
  EXPECT_NEAR(slowest_rate(topology_with({}), {load(0), store(0), load(1), store(1)}), 512.0 / 4, 1e-6);
  EXPECT_NEAR(slowest_rate(topology_with({}, "hgx-h100"), {load(0), load(1), load(2), load(3)}), 32, 1e-6);
}

TEST(Topology, TheBusiestLinksAreThoseOfTheGpuThatLostOne) {
  const Transfers transfers = collective_traffic(Collective::all_reduce, Algorithm::in_switch, 72 * kGigabyte,
                                                 place_ranks({72, 72}, 72));
  const std::vector<LinkLoad> loads = topology_with({"link:17.4"}).busiest_links(transfers, 3);
  EXPECT_EQ(loads[0].name, "GPU 17 NVLinks 0-3,5-17, out");
  EXPECT_EQ(loads[0].like_it, 1);
  EXPECT_NEAR(loads[0].busy().value(), 73.0 / 850, 1e-9);
  EXPECT_NEAR(loads[1].busy().value(), 73.0 / 900, 1e-9);
}

struct Cluster {
  const char* system;
  GroupSpan group;
  Faults faults = {};
  double oversubscription = 1;
  const char* kind = "infiniband";
  double nics_per_gpu = 1;
};

void expect_agreement(const Cluster& cluster) {
  constexpr Bytes kSize = 1000 * kGigabyte;  // so that the simulator's latencies do not count
  System system = load_system(cluster.system);
  system.scale_out.oversubscription = cluster.oversubscription;
  system.scale_out.kind = cluster.kind;
  system.scale_out.nics_per_gpu = cluster.nics_per_gpu;
  const Health health = parse_faults(cluster.faults, system, cluster.group.ranks);
  const Fabric fabric(system, health);
  for (int pair = 0; pair < 6 * 5; ++pair) {
    const auto op = static_cast<Collective>(pair / 5);
    const auto algorithm = static_cast<Algorithm>(pair % 5);
    const auto cost = fabric.collective_by(algorithm, op, kSize, cluster.group);
    // One sendrecv for each domain leaves the uplinks idle, where the closed form expects other groups.
    if (!cost || (op == Collective::sendrecv && cluster.oversubscription > 1)) continue;
    // Flows to the switches do not know that one plane must reach every rank of a reduction.
    if (algorithm == Algorithm::in_switch && health.links.size() > 1) continue;
    const Transfers transfers =
        collective_traffic(op, algorithm, kSize, place_ranks(cluster.group, system.gpus_per_domain()));
    const Seconds simulated = std::ranges::max(Topology(system, health).simulate(transfers));
    EXPECT_NEAR(cost->wire_bound / simulated, 1, 0.01)
        << cluster.system << " " << cluster.group.ranks << " " << name_of(op) << " " << name_of(algorithm);
  }
}

TEST(ClosedForms, AgreeWithTheFlowSimulatorInsideADomain) {
  expect_agreement({"gb200-nvl72", {72, 72}});
  expect_agreement({"gb200-nvl72", {24, 24}, {"link:17.4"}});
  expect_agreement({"gb200-nvl72", {72, 72}, {"link:1.1", "link:2.2"}});
  expect_agreement({"gb200-nvl72", {72, 72}, {"link:1.1", "link:30.2", "link:50.3"}});
  expect_agreement({"gb200-nvl72", {16, 16}, {"switch-tray:2"}});
  expect_agreement({"gb200-nvl36x2", {48, 48}});
  expect_agreement({"hgx-h100", {2, 2}});
}

TEST(ClosedForms, AgreeWithTheFlowSimulatorAcrossDomains) {
  expect_agreement({"hgx-h100", {16, 8}});
  expect_agreement({"hgx-b300", {24, 8}});
  expect_agreement({"hgx-h100", {40, 8}});
  expect_agreement({"hgx-h100", {8, 1}});
  expect_agreement({"gb200-nvl72", {64, 32}});
}

TEST(ClosedForms, AgreeWithTheFlowSimulatorWhenOversubscribed) {
  if (!testing::kSanitized) expect_agreement({"gb200-nvl72", {144, 72}, {}, 3});
}

TEST(ClosedForms, AgreeWithTheFlowSimulatorOnNarrowerNics) {
  expect_agreement({"hgx-h100", {24, 8}, {}, 1, "tcpxo"});
  expect_agreement({"hgx-h100", {24, 8}, {}, 1, "roce", 0.5});
}

TEST(Topology, WithoutRailsALeafHoldsFewerTrays) {
  System system = load_system("hgx-h100");
  system.scale_out.oversubscription = 4;
  std::vector<Transfer> transfers;
  transfers.reserve(32);
  for (int gpu = 0; gpu < 32; ++gpu) transfers.push_back({{gpu}, {gpu + 32}, 1000 * kGigabyte});
  const auto seconds = [&] { return std::ranges::max(Topology(system, {}).simulate(transfers)).value(); };
  EXPECT_NEAR(seconds(), 20, 0.01) << "all eight trays are under each rail's leaf";
  system.scale_out.rails = 1;
  EXPECT_NEAR(seconds(), 80, 0.01) << "four trays fill a leaf's 32 ports, and share 8 uplinks";
}

TEST(ClosedForms, TrafficAddsUpToTheBytesSent) {
  const RankPlaces places = place_ranks({12, 12}, 72);
  for (const Collective op : {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter,
                              Collective::alltoall, Collective::sendrecv}) {
    for (const Algorithm algorithm :
         {Algorithm::direct, Algorithm::ring, Algorithm::tree, Algorithm::in_switch}) {
      Bytes sent;
      for (const Transfer& transfer : collective_traffic(op, algorithm, kGigabyte, places))
        sent += transfer.from.kind == Endpoint::Kind::gpu ? transfer.size : Bytes();
      EXPECT_NEAR(sent / bytes_sent(op, algorithm, kGigabyte, 12), 1, 1e-12)
          << name_of(op) << name_of(algorithm);
    }
  }
}

// Routes each token by itself: to each rank that holds one of its experts, of which rank 0's are hot.
TEST(ClosedForms, AnExchangeAgreesWithTokensRoutedOneByOne) {
  constexpr int kRanks = 16;
  constexpr int kTokens = 2000;
  constexpr int kTopK = 4;
  for (const int extra_tickets : {0, 2}) {
    Random random(1, "routing");
    std::vector<Transfer> transfers;
    double to_hottest = 0;
    for (int from = 0; from < kRanks; ++from) {
      std::vector<int> counts(kRanks);
      for (int token = 0; token < kTokens; ++token) {
        unsigned reached = 0;
        for (int pick = 0; pick < kTopK; ++pick)
          reached |= 1U << std::max(0, random.between(-extra_tickets, kRanks - 1));
        for (int to = 0; to < kRanks; ++to) counts[to] += static_cast<int>(reached >> to & 1U);
      }
      for (int to = 0; to < kRanks; ++to) transfers.push_back({{from}, {to}, counts[to] * kKibibyte});
      to_hottest += counts[0];
    }
    const TransferCost cost =
        Fabric(load_system("gb200-nvl72"))
            .dispatch({.group = {kRanks, kRanks},
                       .tokens = kTokens,
                       .bytes_per_token = kKibibyte,
                       .top_k = kTopK,
                       .receive_ratio = to_hottest / (kTokens * places_reached(kRanks, kTopK))});
    EXPECT_NEAR(cost.wire_bound / std::ranges::max(topology_with({}).simulate(transfers)), 1,
                extra_tickets == 0 ? 0.05 : 0.2);
  }
}

}  // namespace
}  // namespace racktwin
