// Planning, pricing, faults, launch files and training each ask for seats in their own way.
#include <map>
#include <set>

#include "racktwin/core/random.hpp"
#include "racktwin/launch/seating.hpp"
#include "racktwin/placement/placement.hpp"
#include "racktwin/placement/seating.hpp"
#include "racktwin/training/groups.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

Layout random_layout(Random& random) {
  return {.tp = 1 << random.between(0, 3),
          .dp = random.between(1, 12),
          .cp = random.between(1, 4) == 1 ? 2 : 1,
          .pp = random.between(1, 3)};
}

template <typename Check>
void for_random_deployments(Check check) {
  Random random(1, "seating");
  const auto pool = [&] {
    const int workers = random.between(1, 6);
    // Half are narrow, so that many replicas fit a domain.
    return PoolSettings{
        {workers, random.between(0, 1) == 0 ? random_layout(random) : Layout{.dp = random.between(1, 6)}}};
  };
  for (const char* name : {"gb200-nvl72", "hgx-h100"}) {
    const System system = load_system(name);
    for (int trial = 0; trial < 150; ++trial) {
      const PoolSettings first = pool();
      const PoolSettings second = pool();
      const int replicas = random.between(1, 3);
      const Deployment deployment = trial % 2 == 0 ? Deployment::split(first, second, replicas)
                                                   : Deployment::aggregated(first, replicas);
      SCOPED_TRACE(to_string(deployment) + " on " + name);
      check(deployment, system, random);
    }
  }
}

// Whether any group of `members` ranks that lie `stride` apart has GPUs in two domains.
bool crosses(const std::vector<int>& gpus, int members, int stride, int gpus_per_domain) {
  for (int rank = 0; rank < std::ssize(gpus); ++rank) {
    const int first = rank - rank / stride % members * stride;
    if (gpus[rank] / gpus_per_domain != gpus[first] / gpus_per_domain) return true;
  }
  return false;
}

TEST(SeatingUsers, WhatThePlannerCountsCanBeSeatedAndNoMore) {
  for_random_deployments([](const Deployment& deployment, const System& system, Random& random) {
    const int size = system.gpus_per_domain();
    std::vector<bool> works(static_cast<std::size_t>(random.between(1, 12)) * 72);
    std::vector<int> usable(works.size() / size);
    for (std::size_t gpu = 0; gpu < works.size(); ++gpu) {
      works[gpu] = random.between(0, 99) > 0;
      usable[gpu / size] += works[gpu] ? 1 : 0;
    }
    const std::vector<Pool> pools = deployment.shapes();
    const int copies = copies_that_fit(pools, usable, size);
    EXPECT_THROW(Seating(pools, copies + 1, "one more", size, works), Infeasible);
    if (copies == 0) return;
    const Seating seating(pools, copies, "these", size, works);
    std::set<int> taken;
    for (int worker = 0; worker < seating.workers(); ++worker) {
      for (const int gpu : seating.gpus_of(worker)) EXPECT_TRUE(works[gpu] && taken.insert(gpu).second);
    }
    EXPECT_EQ(std::ssize(taken), copies * deployment.gpus_per_replica());
  });
}

TEST(SeatingUsers, FaultsStrikeTheGpusThatWerePricedAndPaidFor) {
  for_random_deployments([](const Deployment& deployment, const System& system, Random& /*random*/) {
    const int size = system.gpus_per_domain();
    const std::vector<Pool> pools = deployment.shapes();
    const int spanned = gpus_spanned(pools, deployment.replicas, size);
    const Seating seating(pools, deployment.replicas, "these", size, std::vector<bool>(spanned, true));
    EXPECT_NE(seating.worker_on(spanned - 1), kNoWorker);
    for (int worker = 0; worker < seating.workers(); ++worker) {
      const Layout& layout = pools[seating.pool_of(worker)].layout;
      for (const Group group : {Group::tensor, Group::context, Group::data, Group::stage}) {
        EXPECT_EQ(
            WorkerPlacement(layout, size).span(group).crosses_domains(),
            crosses(seating.gpus_of(worker), group_size(layout, group), group_stride(layout, group), size));
      }
    }
  });
}

TEST(SeatingUsers, LaunchFilesGiveEachGpuOnceAndKeepTogetherWhatWasPricedSo) {
  for_random_deployments([](const Deployment& deployment, const System& system, Random& /*random*/) {
    const launch::JobSeating job = launch::seat_job(deployment, system);
    ASSERT_EQ(job.nodes % job.segment, job.remainder);
    ASSERT_LE(job.segment, system.nvlink.compute_trays);
    std::set<std::pair<int, int>> gpus;
    std::map<std::size_t, std::set<int>> segments_of_replica;
    for (std::size_t worker = 0; worker < job.workers.size(); ++worker) {
      const launch::WorkerSeat& seat = job.workers[worker];
      const Layout& layout = (seat.is_prefill ? deployment.entry() : deployment.decoding()).pool.layout;
      const int each = layout.gpus() / static_cast<int>(seat.nodes.size());
      ASSERT_LE(seat.first_gpu + each, system.tray.gpus);
      ASSERT_LT(seat.nodes.back(), job.nodes);
      std::set<int> segments;
      for (const int node : seat.nodes) {
        for (int gpu = 0; gpu < each; ++gpu) gpus.emplace(node, seat.first_gpu + gpu);
        segments.insert(node / job.segment);
      }
      if (job.crosses_more_domains) continue;
      EXPECT_EQ(std::ssize(segments),
                WorkerPlacement(layout, system.gpus_per_domain()).domain_of(layout.gpus() - 1) + 1);
      segments_of_replica[worker * deployment.replicas / job.workers.size()].merge(segments);
    }
    EXPECT_EQ(std::ssize(gpus), deployment.gpus());
    if (!deployment.is_split() || deployment.gpus_per_replica() > system.gpus_per_domain()) return;
    for (const auto& [replica, segments] : segments_of_replica) EXPECT_EQ(segments.size(), 1) << replica;
  });
}

TEST(SeatingUsers, TrainingsGroupsCrossWhereTheirGpusDo) {
  Random random(1, "splits");
  for (int trial = 0; trial < 300; ++trial) {
    const Layout layout = random_layout(random);
    const int size = trial % 2 == 0 ? 72 : 8;
    const training::Split split{.tp = layout.tp,
                                .cp = layout.cp,
                                .dp = layout.dp,
                                .pp = layout.pp,
                                .ep = trial % 3 == 0 ? layout.dp : 1};
    SCOPED_TRACE(to_string(split));
    const training::Seating seating(split, size);
    const auto domains = place_ranks({split.gpus(), seating.per_domain}, size);
    EXPECT_EQ(std::ssize(domains), seating.domains);
    std::vector<int> gpus;
    for (const std::vector<int>& domain : domains) gpus.insert(gpus.end(), domain.begin(), domain.end());
    EXPECT_EQ(seating.tensor.crosses_domains(), crosses(gpus, split.tp, 1, size));
    EXPECT_EQ(seating.context.crosses_domains(), crosses(gpus, split.cp, split.tp, size));
    EXPECT_EQ(seating.expert.crosses_domains(), crosses(gpus, split.ep, 1, size));
    EXPECT_EQ(seating.data.crosses_domains(), crosses(gpus, split.cp * split.dp, split.tp, size));
    EXPECT_EQ(seating.tensor, WorkerPlacement(layout, size).span(Group::tensor));
  }
}

}  // namespace
}  // namespace racktwin
