#include "racktwin/reliability/availability.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "racktwin/core/parallel.hpp"
#include "racktwin/reliability/spares.hpp"

namespace racktwin {
namespace {

constexpr FailureMode kNever{Seconds(1e30), Seconds()};

AvailabilityStudy faultless(const char* system, const char* workers, int gpus) {
  return {.system = load_system(system),
          .deployment = Deployment::aggregated({parse_pool(workers)}),
          .gpus = gpus,
          .rates = {.gpu = kNever,
                    .host = kNever,
                    .network = kNever,
                    .software = kNever,
                    .link = kNever,
                    .switch_tray = kNever,
                    .rack = kNever},
          .start_times = {Seconds()},
          .years = 200};
}

// Trays are up for 1,000 h and out for 50 h on average.
AvailabilityStudy with_failing_trays(const char* system, const char* workers, int gpus) {
  AvailabilityStudy study = faultless(system, workers, gpus);
  study.rates.host = {1000 * kHour * study.system.tray.gpus, 50 * kHour};
  return study;
}

constexpr double kTrayUp = 1000.0 / 1050;

double at_least(int k, int n) {
  double sum = 0;
  for (int up = k; up <= n; ++up) {
    const double ways = std::tgamma(n + 1) / std::tgamma(up + 1) / std::tgamma(n - up + 1);
    sum += ways * std::pow(kTrayUp, up) * std::pow(1 - kTrayUp, n - up);
  }
  return sum;
}

void expect_holds(Estimate estimate, double exact) {
  EXPECT_NEAR(estimate.mean, exact, estimate.margin);
  EXPECT_LT(estimate.margin, 0.03 * exact);
}

TEST(Availability, AWideWorkerIsKOfNTrays) {
  expect_holds(simulate_availability(with_failing_trays("gb200-nvl72", "dep64", 72)).whole, at_least(16, 18));
  expect_holds(simulate_availability(with_failing_trays("gb200-nvl72", "dep72", 72)).whole, at_least(18, 18));
}

TEST(Availability, ServersStandInForEachOther) {
  expect_holds(simulate_availability(with_failing_trays("hgx-h100", "8xtp8", 72)).whole, at_least(8, 9));
}

TEST(Availability, NarrowWorkersKeepWhatIsLeft) {
  double workers = 0;
  for (int worker = 1; worker <= 9; ++worker) workers += at_least(2 * worker, 18);
  expect_holds(simulate_availability(with_failing_trays("gb200-nvl72", "9xtp8", 72)).capacity, workers / 9);
}

TEST(Availability, TheIntervalCoversTheExactValueAboutAsOftenAsItSays) {
  AvailabilityStudy study = with_failing_trays("hgx-h100", "tp8", 8);
  study.years = 20;
  int covered = 0;
  for (study.seed = 0; study.seed < 200; ++study.seed) {
    const Estimate whole = simulate_availability(study).whole;
    covered += std::abs(whole.mean - kTrayUp) <= whole.margin ? 1 : 0;
  }
  EXPECT_GE(covered, 180);
  EXPECT_LE(covered, 198);
}

// Each fault puts the worker out for a fixed time, so it serves where none fell in that time.
TEST(Availability, EachStopCostsARestart) {
  AvailabilityStudy study = faultless("gb200-nvl72", "dep32", 72);
  study.rates.software.mean_time_between = 32 * 100 * kHour;
  study.rates.serving.detection = kHour;
  study.start_times = {4 * kHour};
  const Availability found = simulate_availability(study);
  EXPECT_NEAR(found.whole.mean, std::exp(-0.05), 0.002);
  EXPECT_NEAR(found.stops_per_year.mean, 87.6 * std::exp(-0.05), 3);
}

TEST(Availability, APartOfARackFailsAsOftenAsAWholeOne) {
  AvailabilityStudy study = faultless("gb200-nvl72", "tp8", 8);
  study.rates.rack = {1000 * kHour, 50 * kHour};
  EXPECT_NEAR(simulate_availability(study).whole.mean, kTrayUp, 0.004);
}

// The default is a number of faults, so a large fleet takes a year in spells, and not decades.
TEST(Availability, ALargeFleetIsSimulatedForLessTime) {
  AvailabilityStudy study = faultless("hgx-h100", "2000xtp8", 16'000);
  study.rates.host = {1000 * kHour, kHour};
  study.years.reset();
  const Availability found = simulate_availability(study);
  EXPECT_EQ(found.years, 1);
  EXPECT_NEAR(found.capacity.mean, 125.0 / 126, 2e-4);
  EXPECT_NEAR(found.stops_per_year.mean / (2000 * 8760 / 126.0), 1, 0.01);
  EXPECT_GT(found.capacity.margin, 0);
}

GangOutlook with_failing_trays(const Gang& gang, std::vector<Domains> cluster) {
  const AvailabilityStudy study = with_failing_trays("gb200-nvl72", "dep64", 72);
  return gang_outlook(hazards_of(study.system, study.rates, LinkFailure::stop, true), study.system, gang,
                      cluster);
}

TEST(Spares, StandInOnlyInsideTheirDomainOrForWholeGroups) {
  const Gang gang{.gpus = 128, .per_domain = 64, .group = 64};
  const double full = at_least(16, 16);
  EXPECT_NEAR(with_failing_trays(gang, {{2, 72}}).seated, std::pow(at_least(16, 18), 2), 1e-9);
  EXPECT_NEAR(with_failing_trays(gang, {{2, 64}, {1, 16}}).seated, full * full, 1e-9);
  EXPECT_NEAR(with_failing_trays(gang, {{3, 64}}).seated, full * full * (3 - 2 * full), 1e-9);
  EXPECT_NEAR(with_failing_trays({.gpus = 128, .per_domain = 64, .group = 4}, {{2, 64}, {1, 16}}).seated,
              at_least(32, 36), 1e-9);
}

TEST(Spares, WithoutThemTheReplicasThatAreWholeGoOn) {
  const Gang gang{.gpus = 128, .per_domain = 64, .group = 64, .replicas = 2, .fewest_replicas = 1};
  const GangOutlook outlook = with_failing_trays(gang, {{2, 64}});
  const double full = at_least(16, 16);
  EXPECT_NEAR(outlook.seated, 1 - (1 - full) * (1 - full), 1e-9);
  EXPECT_NEAR(outlook.seated * outlook.capacity, full, 1e-9);
  // The second replica is dropped whenever one of 32 working trays fails.
  EXPECT_NEAR(outlook.rejoins * (1000 * kHour) * outlook.seated, 32 * full * full, 1e-6);
}

TEST(Availability, ThreadsDoNotChangeTheAnswer) {
  const AvailabilityStudy study = with_failing_trays("gb200-nvl72", "2xdep32", 72);
  Estimate alone;
  with_threads(1, [&] { alone = simulate_availability(study).capacity; });
  EXPECT_EQ(simulate_availability(study).capacity.mean, alone.mean);
}

}  // namespace
}  // namespace racktwin
