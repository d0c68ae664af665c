#include "racktwin/launch/seating.hpp"

#include <set>

#include "racktwin/core/random.hpp"
#include "support/support.hpp"

namespace racktwin::launch {
namespace {

std::pair<int, int> nodes_and_segment(const Deployment& deployment, const char* system = "gb200-nvl72") {
  const JobSeating job = seat_job(deployment, load_system(system));
  return {job.nodes, job.segment};
}

TEST(JobSeating, CountsSegmentsInNodes) {
  EXPECT_EQ(nodes_and_segment(Deployment::aggregated({parse_pool("2xdep64")})), std::pair(32, 16));
  EXPECT_EQ(nodes_and_segment(Deployment::aggregated({parse_pool("10xtp8")})), std::pair(20, 2));
  EXPECT_EQ(nodes_and_segment(Deployment::aggregated({parse_pool("36xtp2")})), std::pair(18, 1));
  EXPECT_EQ(nodes_and_segment({PoolSettings{parse_pool("10xdep4")}, {parse_pool("dep32")}}),
            std::pair(18, 18));
  EXPECT_EQ(nodes_and_segment(Deployment::aggregated({parse_pool("dep144")})), std::pair(36, 18));
  EXPECT_EQ(nodes_and_segment(Deployment::aggregated({parse_pool("2xdep16")}), "hgx-h100"), std::pair(4, 1));
}

TEST(JobSeating, SaysWhenAWorkerCannotKeepToOneDomain) {
  const System system = load_system("gb200-nvl72");
  EXPECT_TRUE(seat_job(Deployment::aggregated({parse_pool("dep19")}), system).crosses_more_domains);
  for (const char* pool : {"dep18", "dep68", "24xdep3", "dep144", "2xdp=10,pp=3", "tp=2,dp=12,pp=3"})
    EXPECT_FALSE(seat_job(Deployment::aggregated({parse_pool(pool)}), system).crosses_more_domains) << pool;
}

TEST(JobSeating, GivesEachGpuOnceAndKeepsWorkersInsideSegments) {
  Random random(1, "seating");
  const auto pool = [&] {
    return PoolSettings{
        {random.between(1, 6),
         {.tp = 1 << random.between(0, 2), .dp = random.between(1, 12), .pp = random.between(1, 3)}}};
  };
  for (const char* name : {"gb200-nvl72", "hgx-h100"}) {
    const System system = load_system(name);
    for (int trial = 0; trial < 150; ++trial) {
      const Deployment deployment{trial % 2 == 0 ? std::optional(pool()) : std::nullopt, pool(),
                                  random.between(1, 3)};
      SCOPED_TRACE(to_string(deployment));
      const JobSeating job = seat_job(deployment, system);
      ASSERT_EQ(job.nodes % job.segment, 0);
      ASSERT_LE(job.segment, system.nvlink.compute_trays);
      std::set<std::pair<int, int>> gpus;
      for (const WorkerSeat& seat : job.workers) {
        const int width = (seat.is_prefill ? deployment.entry() : deployment.decoding()).pool.layout.gpus();
        const int each = width / static_cast<int>(seat.nodes.size());
        ASSERT_LE(seat.first_gpu + each, system.tray.gpus);
        ASSERT_LT(seat.nodes.back(), job.nodes);
        for (const int node : seat.nodes) {
          for (int gpu = 0; gpu < each; ++gpu) gpus.emplace(node, seat.first_gpu + gpu);
        }
        if (width <= system.gpus_per_domain() && !job.crosses_more_domains) {
          EXPECT_EQ(seat.nodes.front() / job.segment, seat.nodes.back() / job.segment);
        }
      }
      EXPECT_EQ(std::ssize(gpus), deployment.gpus());
    }
  }
}

}  // namespace
}  // namespace racktwin::launch
