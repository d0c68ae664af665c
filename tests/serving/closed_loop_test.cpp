#include "closed_loop_cases.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::aggregated;
using testing::fixed_load;
using testing::LoopCase;
using testing::run;
using testing::service_of;

void expect_settled(const LoopCase& loop) {
  SCOPED_TRACE(command_of(loop));
  const testing::LoopErrors errors = errors_of(loop);
  EXPECT_LE(errors.output, testing::kAllowedErrors.output);
  EXPECT_LE(errors.ttft, testing::kAllowedErrors.ttft);
  EXPECT_LE(errors.little, testing::kAllowedErrors.little);
  EXPECT_LE(errors.seeds, testing::kAllowedErrors.seeds);
}

PerSecond output_of(const LoopCase& loop) {
  const Measurement measured = run(loop.service, loop.deployment, loop.load);
  return measured.per_second(measured.output_tokens);
}

TEST(ClosedLoop, SettlesWhereALongRunDoes) {
  Random random(1, "closed loops");
  for (int trial = 0; trial < (testing::kSanitized ? 2 : 20); ++trial)
    expect_settled(testing::random_loop(random, 128));
}

// Evenly out of step, these clients would put a prompt in most steps and get half the output.
TEST(ClosedLoop, ClientsThatStartTogetherStayBunched) {
  expect_settled({service_of("gpt-oss-120b"), aggregated("tp2"), fixed_load(1024, 256, 512)});
}

TEST(ClosedLoop, LongWavesObeyLittlesLawWithAnySeed) {
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  expect_settled({service_of("minimax-m2.5", "sglang", "hgx-b200"),
                  aggregated("2xdep16"),
                  {.input = {500, 4000}, .output = {128, 128}, .concurrency = 1024}});
}

// The H200 is an H100 with more memory, and faster.
TEST(ClosedLoop, AFasterGpuWinsWithShortAnswers) {
  const auto on = [](const char* system) {
    return LoopCase{service_of("minimax-m2.5", "trtllm", system), aggregated("dep4"),
                    fixed_load(1024, 16, 64)};
  };
  expect_settled(on("hgx-h200"));
  EXPECT_GT(output_of(on("hgx-h200")), output_of(on("hgx-h100")));
}

TEST(ClosedLoop, MoreClientsDoNotCollapseAPipelinesOutput) {
  LoopCase loop{service_of("llama-3.1-8b", "trtllm", "hgx-h200"),
                aggregated("2xtp=2,pp=2"),
                {.input = {500, 4000}, .output = {512, 512}}};
  loop.service.options.spec_tokens = 2;
  PerSecond most;
  for (const int clients : {256, 384, 512, 768}) {
    loop.load.concurrency = clients;
    const PerSecond output = output_of(loop);
    EXPECT_GT(output, 0.97 * most) << clients;
    most = std::max(most, output);
  }
}

TEST(ClosedLoop, ReplicasShareNoWorkers) {
  const Service service = service_of("llama-3.1-8b");
  Deployment deployment = testing::split("tp1", "tp1");
  Workload load = fixed_load(4000, 50, 5);
  load.requests = 500;
  const Measurement one = run(service, deployment, load);
  deployment.replicas = 4;
  load.concurrency = 20;
  load.requests = 2000;
  EXPECT_NEAR(run(service, deployment, load).ttft.mean() / one.ttft.mean(), 1, 1e-3);
}

// The router compares only some of so many workers.
TEST(ClosedLoop, OneWorkerStandsForAVeryLargePool) {
  expect_settled({service_of("llama-3.1-8b"), aggregated("144xtp1"), fixed_load(1024, 32, 576)});
}

TEST(ClosedLoop, EndsUnsettledOnceItIsHopeless) {
  const Service service = service_of("llama-3.1-8b");
  const Workload load = fixed_load(1000, 100, 64);
  const PricedDeployment priced(service, aggregated("4xtp1"), typical_lengths(load));
  const Measurement cut =
      serve(priced, load, {}, {}, [](const Measurement&, double waves) { return waves == 3; });
  EXPECT_TRUE(cut.unsettled);
  EXPECT_NEAR(cut.completed, 3.5 * 64, 0.5 * 64);
  EXPECT_FALSE(serve(priced, load).unsettled);
}

}  // namespace
}  // namespace racktwin
