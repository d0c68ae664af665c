#include "racktwin/launch/seating.hpp"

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
  EXPECT_EQ(nodes_and_segment(Deployment::split({parse_pool("10xdep4")}, {parse_pool("dep32")})),
            std::pair(18, 18));
  EXPECT_EQ(nodes_and_segment(Deployment::aggregated({parse_pool("dep144")})), std::pair(36, 18));
  EXPECT_EQ(nodes_and_segment(Deployment::aggregated({parse_pool("2xdep16")}), "hgx-h100"), std::pair(4, 1));
}

TEST(JobSeating, CutsTheLastSegmentShort) {
  const JobSeating job =
      seat_job(Deployment::split({parse_pool("11xdep4")}, {parse_pool("dep32")}), load_system("gb200-nvl72"));
  EXPECT_EQ(job.nodes, 11 + 8);
  EXPECT_GE(job.segment, 8);
  EXPECT_EQ(job.remainder, 19 % job.segment);
}

TEST(JobSeating, SaysWhenAWorkerCannotKeepToOneDomain) {
  const System system = load_system("gb200-nvl72");
  EXPECT_TRUE(seat_job(Deployment::aggregated({parse_pool("dep19")}), system).crosses_more_domains);
  for (const char* pool : {"dep18", "dep68", "24xdep3", "dep144", "2xdp=10,pp=3", "tp=2,dp=12,pp=3"})
    EXPECT_FALSE(seat_job(Deployment::aggregated({parse_pool(pool)}), system).crosses_more_domains) << pool;
}

}  // namespace
}  // namespace racktwin::launch
