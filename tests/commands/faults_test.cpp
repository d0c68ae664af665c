#include <gtest/gtest.h>

#include <algorithm>

#include "racktwin/commands/availability.hpp"
#include "racktwin/commands/estimate.hpp"
#include "racktwin/commands/replay.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using Faults = std::vector<std::string>;
using Workers = std::vector<int>;

constexpr int kRequests = 400;

class ReplayFaults : public ::testing::Test {
 protected:
  // A request each second.
  ReplayResult run(const char* workers, const Faults& faults, int input = 1000) {
    std::string trace = "timestamp_s,input_tokens,output_tokens\n";
    for (int row = 0; row < kRequests; ++row) trace += fmt::format("{},{},300\n", row, input);
    request_.setup.model.model = "llama-3.1-70b";
    request_.setup.faults = faults;
    request_.setup.deployment = Deployment::aggregated({parse_pool(workers)});
    request_.load.trace.path = folder_.write("trace.csv", trace);
    ReplayResult result = replay(request_);
    EXPECT_EQ(result.measurement.completed + result.measurement.lost(), kRequests);
    return result;
  }

  static FaultEvent event(const ServingResult& result, const std::string& kind) {
    const std::vector<FaultEvent> events = result.faults.value_or(FaultReport()).events;
    const auto found = std::ranges::find(events, kind, &FaultEvent::kind);
    return found == events.end() ? FaultEvent{.kind = "none"} : *found;
  }

  testing::ScratchFolder folder_;
  ReplayRequest request_;
};

// Detection, the engine's start, and a tray's half of 141 GB at 5 GB/s.
constexpr double kRestart = 10 + 120 + 141.1 / 2 / 5;

TEST_F(ReplayFaults, AWorkerMovesToSpareGpus) {
  const ReplayResult result = run("2xtp8", {"tray:3@60s"});
  EXPECT_EQ(event(result, "stopped").workers, Workers{1});
  EXPECT_NEAR(event(result, "resumed").time.value(), 60 + kRestart, 0.1);
  EXPECT_EQ(result.measurement.lost(), 0);
}

TEST_F(ReplayFaults, WithoutSparesItWaitsForTheRepair) {
  request_.setup.machine.budget.gpus = 8;
  const ReplayResult result = run("tp8", {"gpu:5@60.5s+100s"});
  EXPECT_NEAR(event(result, "resumed").time.value(), 160.5 + kRestart - 10, 0.1);
  EXPECT_GT(result.faults.value_or(FaultReport()).completed_on_retry, 0);
  EXPECT_GT(result.measurement.ttft.quantile(0.99), Seconds(200));
}

TEST_F(ReplayFaults, ALongOutageLosesRequestsAndMissesAnyTarget) {
  request_.setup.machine.budget.gpus = 8;
  request_.setup.targets.ttft = Target{kHour};
  const ReplayResult result = run("tp8", {"tray:0@99.9s"});
  EXPECT_NEAR(result.measurement.lost(), 302, 2);
  EXPECT_FALSE(result.meets_targets());
  EXPECT_TRUE(event(result, "resumed").is_after_run);
  EXPECT_EQ(to_json(result)["lost"], result.measurement.lost());
}

TEST_F(ReplayFaults, AFaultThatTouchesNoWorkerChangesNothing) {
  const Seconds healthy = run("2xtp8", {}).measurement.e2e.mean();
  for (const char* fault : {"tray:17@60s", "tray:0@2h", "pump:0", "shelf:1@60s"})
    EXPECT_NEAR(run("2xtp8", {fault}).measurement.e2e.mean() / healthy, 1, 1e-6) << fault;
}

TEST_F(ReplayFaults, LinksLostAtTheStartCostWhatTheyDoInASteadyState) {
  const Seconds healthy = run("tp8", {}, 8000).measurement.ttft.mean();
  const Seconds steady = run("tp8", {"switch-tray:2"}, 8000).measurement.ttft.mean();
  EXPECT_GT(steady, healthy);
  EXPECT_NEAR(run("tp8", {"switch-tray:2@0s"}, 8000).measurement.ttft.mean() / steady, 1, 1e-6);
  EXPECT_EQ(event(run("2xtp8", {"link:9.4@60s"}), "slowed").workers, Workers{1});
  request_.setup.link_failure = LinkFailure::stop;
  EXPECT_EQ(event(run("2xtp8", {"switch-tray:2@60s"}), "stopped").workers, (Workers{0, 1}));
}

TEST_F(ReplayFaults, LosingBothPumpsHeatsThrottlesAndShutsDown) {
  const ReplayResult result = run("2xtp4", {"pump:0@60s", "pump:1@60s"}, 8000);
  const Seconds throttled = event(result, "throttled").time;
  const Seconds shut_down = event(result, "shut_down").time;
  // 600 J/K takes 40 to 60 K at between the idle 170 W and the full 1,200 W.
  EXPECT_GT(throttled, Seconds(60 + 600 * 40 / 1200.0));
  EXPECT_GT(shut_down, throttled);
  EXPECT_LT(shut_down, Seconds(65 + 600 * 60 / 170.0));
  EXPECT_EQ(event(result, "stopped").time, shut_down);
  EXPECT_GT(result.measurement.lost(), kRequests - shut_down.value() - 1);

  std::vector<HeatSample> heat = result.faults.value_or(FaultReport()).heat;
  std::erase_if(heat, [](const HeatSample& sample) { return sample.time < Seconds(65); });
  EXPECT_GT(heat.size(), 10);
  EXPECT_TRUE(std::ranges::is_sorted(heat, {}, &HeatSample::gpu_celsius));
  EXPECT_GT(result.measurement.e2e.quantile(0.99),
            1.2 * run("2xtp4", {}, 8000).measurement.e2e.quantile(0.99));
}

TEST_F(ReplayFaults, ARackComesBackOnceItsCduDoes) {
  request_.setup.failure_rates = folder_.write("rates.toml", "base = \"default\"\n[gpu]\nreset = \"60s\"\n");
  const ReplayResult result = run("2xtp4", {"cdu:0@10s+300s"});
  EXPECT_GT(event(result, "powered_up").time, Seconds(310 + 60));
  EXPECT_GT(event(result, "resumed").time, event(result, "powered_up").time);
  EXPECT_EQ(result.measurement.lost(), 0);
}

TEST_F(ReplayFaults, TooFewShelvesCapPower) {
  Faults faults = {"shelf:0@0s", "shelf:1@0s", "shelf:2@0s", "shelf:3@0s"};
  const ReplayResult one_feed = run("tp4", faults, 8000);
  EXPECT_EQ(event(one_feed, "capped").kind, "none");
  faults.insert(faults.end(), {"shelf:4@0s", "shelf:5@0s"});
  const ReplayResult capped = run("tp4", faults, 8000);
  EXPECT_EQ(event(capped, "capped").kind, "capped");
  EXPECT_GT(capped.measurement.ttft.mean(), 1.1 * one_feed.measurement.ttft.mean());
}

TEST_F(ReplayFaults, APowerCapSlowsOnceAndPutsOffThrottling) {
  const Faults pumps = {"pump:0@60s", "pump:1@60s"};
  const Seconds uncapped = event(run("2xtp4", pumps, 8000), "throttled").time;
  request_.setup.machine.power_cap = Watts(500);
  EXPECT_GT(event(run("2xtp4", pumps, 8000), "throttled").time, uncapped);
  const Seconds capped = run("2xtp4", {}, 8000).measurement.e2e.mean();
  EXPECT_NEAR(run("2xtp4", {"pump:0"}, 8000).measurement.e2e.mean() / capped, 1, 1e-3);
}

TEST_F(ReplayFaults, PartsThatTheClusterLacksAreRefused) {
  EXPECT_TRUE(testing::refuses([&] { run("tp8", {"pump:2@1s"}); }, "0 to 1"));
  EXPECT_TRUE(testing::refuses([&] { run("tp8", {"tray:18@1s"}); }, "0 to 17"));
  request_.setup.system = "hgx-h100";
  EXPECT_TRUE(testing::refuses([&] { run("tp8", {"cdu:0"}); }, "air cooled"));
}

TEST(EstimateFaults, NeedABenchmarkRunForAClock) {
  EstimateRequest request{
      .setup = {.model = {"llama-3.1-8b"},
                .faults = {"pump:0"},
                .deployment = Deployment::aggregated({parse_pool("2xtp1")})},
      .load = {.input = LengthRange{100, 100}, .output = LengthRange{100, 100}, .concurrency = 8}};
  EXPECT_TRUE(testing::refuses([&] { estimate(request); }, "`site`"));
  request.setup.faults = {"gpu:0@100ms"};
  EXPECT_TRUE(testing::refuses([&] { estimate(request); }, "`replay`"));
  request.load.requests = 40;
  const EstimateResult result = estimate(request);
  EXPECT_EQ(result.measurement.completed, 40);
  EXPECT_EQ(result.faults.value_or(FaultReport()).completed_on_retry, 4);
}

TEST(AvailabilityCommand, SparesAndNarrowWorkersAreWorthSomething) {
  const auto json = to_json(
      availability({.setup = {.deployment = Deployment::aggregated({parse_pool("dep64")})}, .years = 300}));
  std::map<std::string, Json> others;
  for (const auto& other : json["alternatives"]) others[other["name"]] = other;
  // Llama 3's 384 stops outside the network, for 64 of its 16,384 GPUs over a year, and a rack's 0.1.
  EXPECT_NEAR(json["stops_per_year"].get<double>(), 384.0 * 64 / 16384 * 365 / 54 + 0.1, 0.5);
  EXPECT_GT(json["availability"], others.at("no spares")["availability"]);
  EXPECT_EQ(others.at("spares put to work")["gpus"], 72);
  EXPECT_GT(others.at("narrow workers")["capacity_ratio"], json["capacity_ratio"]);
  EXPECT_EQ(others.at("8-GPU servers")["system"], "hgx-b200");
}

TEST(AvailabilityCommand, TakesAUsersRates) {
  const testing::ScratchFolder folder;
  AvailabilityRequest request{.setup = {.deployment = Deployment::aggregated({parse_pool("tp8")})},
                              .years = 10};
  request.setup.failure_rates =
      folder.write("rates.toml", "base = \"default\"\n[serving]\nengine_start = \"50s\"\n");
  EXPECT_EQ(availability(request).restart, Seconds(60));
  request.setup.failure_rates = folder.write("rates.toml", "base = \"default\"\n[gpu]\nrepair = 3\n");
  EXPECT_TRUE(testing::refuses([&] { availability(request); }, "rates.toml:3"));
}

}  // namespace
}  // namespace racktwin
