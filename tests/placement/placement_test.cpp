#include "racktwin/placement/placement.hpp"

#include "racktwin/core/random.hpp"
#include "racktwin/placement/seating.hpp"
#include "racktwin/training/groups.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(Placement, KeepsTensorGroupsAndStagesInsideDomains) {
  const WorkerPlacement on_servers({.tp = 4, .dp = 4, .pp = 2, .ep = 16}, 8);
  EXPECT_EQ(on_servers.span(Group::tensor), (GroupSpan{4, 4}));
  EXPECT_EQ(on_servers.span(Group::data), (GroupSpan{4, 2}));
  EXPECT_EQ(on_servers.span(Group::stage), (GroupSpan{16, 8}));
  const WorkerPlacement on_racks({.dp = 32, .pp = 4, .ep = 32}, 72);
  EXPECT_EQ(on_racks.span(Group::stage), (GroupSpan{32, 32}));
  EXPECT_FALSE(on_racks.crosses_after(0));
  EXPECT_TRUE(on_racks.crosses_after(1));
}

TEST(Placement, AWorkerNeverStraddlesDomainsThatCouldHoldIt) {
  const std::vector pools = {parse_pool("3xdep48")};
  EXPECT_EQ(copies_that_fit(pools, std::vector{72, 72}, 72), 0);
  EXPECT_EQ(copies_that_fit(pools, std::vector{72, 72, 48}, 72), 1);
  EXPECT_EQ(gpus_spanned(pools, 1, 72), 2 * 72 + 48);
  EXPECT_EQ(copies_that_fit(std::vector{parse_pool("tp8")}, std::vector{68}, 72), 8);
}

TEST(Placement, ACopyThatFitsADomainPassesOverOneWithTooLittleRoom) {
  const std::vector pools = {parse_pool("2xtp4"), parse_pool("dep32")};
  const std::vector<Seat> seats = seat_workers(pools, std::vector{36, 72}, 72);
  ASSERT_EQ(seats.size(), 3);
  for (const Seat& seat : seats) EXPECT_EQ(seat.domain, 1);
}

TEST(Placement, SixtyFourExpertRanksLeaveEightGpusOfARack) {
  const training::Seating seating(training::parse_split("pp=4,ep=64,dp=64").split, 72);
  EXPECT_EQ(seating.per_domain, 64);
  EXPECT_EQ(seating.domains, 4);
  EXPECT_FALSE(seating.expert.crosses_domains());
  EXPECT_TRUE(seating.pipeline_crosses);
  EXPECT_EQ(training::Seating(training::parse_split("ep=64,dp=64").split, 8).expert, (GroupSpan{64, 8}));
}

TEST(Seating, EveryWorkerHasItsOwnGpusOnceAllIsRepaired) {
  const std::vector pools = {parse_pool("9xtp4"), parse_pool("3xdep32")};
  for (int seed = 0; seed < 20; ++seed) {
    Seating seating(pools, 1, "the pools", 72, std::vector<bool>(144, true));
    Random random(seed, "faults");
    std::vector<int> out;
    for (int fault = 0; fault < 60; ++fault) {
      seating.take_out(out.emplace_back(random.between(0, 143)));
      seating.seat_waiting();
    }
    for (const int gpu : out) {
      seating.put_back(gpu);
      seating.seat_waiting();
    }
    for (int worker = 0; worker < 12; ++worker) {
      const std::vector<int>& gpus = seating.gpus_of(worker);
      ASSERT_EQ(gpus.size(), worker < 9 ? 4 : 32);
      EXPECT_EQ(gpus.front() / 72, gpus.back() / 72);
      for (const int gpu : gpus) EXPECT_EQ(seating.worker_on(gpu), worker);
    }
  }
}

}  // namespace
}  // namespace racktwin
