#include <set>

#include "racktwin/serving/routers/router.hpp"
#include "support/random_layout.hpp"
#include "support/service.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::aggregated;
using testing::fixed_load;
using testing::pick;
using testing::run;
using testing::service_of;

class Ledger : public Observer {
 public:
  void submitted(const Request& request, Instant /*now*/) override { open.insert(request.number); }
  void completed(const Request& request, Instant now) override {
    EXPECT_EQ(open.erase(request.number), 1);
    EXPECT_EQ(request.generated, request.arrival.output);
    EXPECT_TRUE(request.sent < request.first_token && request.first_token <= now);
  }
  void time_passed(Instant /*from*/, Instant /*until*/, Population population) override {
    EXPECT_TRUE(population.running >= 0 && population.waiting >= 0);
    EXPECT_EQ(population.running + population.waiting, std::ssize(open));
  }

  std::set<std::int64_t> open;
};

// The simulator audits its own cache books at the end of a run, and throws if a byte is missing.
TEST(Simulator, ConservesRequestsAndCacheUnderPressure) {
  Random random(3, "conservation");
  double preemptions = 0;
  for (int trial = 0; trial < (testing::kSanitized ? 20 : 150); ++trial) {
    Service service = service_of(pick(random, std::array{"qwen3-0.6b", "gpt-oss-20b", "qwen3.5-35b-a3b"}),
                                 pick(random, engine_names()));
    service.options = {.spec_tokens = pick(random, std::array{0, 0, 3}),
                       .router = pick(random, router_names()),
                       .tiers = {.peer = random.uniform() < 0.5,
                                 .host = random.uniform() < 0.5,
                                 .cluster = random.uniform() < 0.3,
                                 .ssd = random.uniform() < 0.3}};
    const auto pool = [&] {
      return PoolSettings{{random.between(1, 3), testing::random_layout(random, service.model, 6)},
                          pick(random, std::array{1, 7, 500}),
                          pick(random, std::array{64, 700, 8192})};
    };
    Deployment deployment = Deployment::aggregated(pool());
    if (random.uniform() < 0.5) deployment = Deployment::split(pool(), deployment.decoding());
    testing::shrink_cache(service, deployment, pick(random, std::array{5000, 12'000}));
    const Workload load{.input = {100, 1000},
                        .output = {1, 900},
                        .prefix_tokens = pick(random, std::array{0, 100}),
                        .turns = {{1, pick(random, std::array{1, 3})}, {1, 200}, {kSecond}},
                        .concurrency = random.between(1, 60),
                        .requests = 150,
                        .seed = random.bits()};
    SCOPED_TRACE(fmt::format("trial {}: {}", trial, to_string(deployment)));
    Ledger ledger;
    const PricedDeployment priced(service, deployment, typical_lengths(load));
    // Shrinking the HBM may leave another stage of a pipeline with no room.
    if (!priced.holds({4000, 900})) continue;
    const Measurement measured = serve(priced, load, {}, {&ledger});
    EXPECT_EQ(measured.completed, 150);
    EXPECT_TRUE(ledger.open.empty());
    preemptions += measured.preemptions;
  }
  EXPECT_GT(preemptions, 0);
}

TEST(Simulator, LittlesLawHolds) {
  const Service service = service_of("llama-3.1-70b", "vllm");
  Workload load{.input = {500, 4000}, .output = {50, 600}, .rate = PerSecond(9), .requests = 2000};
  for (const Deployment& deployment : {aggregated("2xtp2"), testing::split("2xtp1", "tp2")}) {
    const Measurement open = run(service, deployment, load);
    EXPECT_NEAR((open.running_time + open.waiting_time) / (open.completed * open.e2e.mean()), 1, 1e-6);
  }
  load = {.input = load.input, .output = load.output, .concurrency = 90};
  const Measurement closed = run(service, aggregated("tp4"), load);
  EXPECT_NEAR(closed.per_second(closed.completed) * closed.e2e.mean(), 90, 2);
}

// One server, Poisson arrivals, fixed service S: the mean wait is u S / (2 (1 - u)).
TEST(Simulator, MatchesTheMD1Queue) {
  Service service = service_of("llama-3.1-70b");
  service.platform.engine.timing = {};
  Workload load = fixed_load(2000, 5, 1);
  load.requests = 1;
  const Seconds alone = run(service, aggregated("tp2", 1), load).e2e.mean();
  for (const double utilisation : {0.3, 0.7}) {
    load = {.input = load.input,
            .output = load.output,
            .rate = utilisation / alone,
            .requests = testing::kSanitized ? 40'000 : 200'000};
    const Seconds wait = run(service, aggregated("tp2", 1), load).e2e.mean() - alone;
    EXPECT_NEAR(wait / (alone * utilisation / (2 * (1 - utilisation))), 1, testing::kSanitized ? 0.08 : 0.03);
  }
  load.requests.reset();
  for (const double utilisation : {0.97, 1.005}) {
    load.rate = utilisation / alone;
    EXPECT_EQ(run(service, aggregated("tp2", 1), load).overloaded, utilisation > 1);
  }
}

TEST(Simulator, StridingMatchesSingleSteps) {
  for (const std::string& engine : engine_names()) {
    Service service = service_of("qwen3-30b-a3b", engine);
    const Workload load{.input = {200, 6000}, .output = {100, 3000}, .rate = PerSecond(2), .requests = 800};
    for (const Deployment& deployment : {aggregated("tp1"), testing::split("tp1", "dep2")}) {
      service.options.strides = true;
      const Measurement strided = run(service, deployment, load);
      service.options.strides = false;
      const Measurement stepped = run(service, deployment, load);
      EXPECT_NEAR(strided.tpot.mean() / stepped.tpot.mean(), 1, 0.005) << engine;
      EXPECT_NEAR(strided.ttft.mean() / stepped.ttft.mean(), 1, 0.005) << engine;
      EXPECT_NEAR(strided.duration / stepped.duration, 1, 0.005) << engine;
    }
  }
}

TEST(Simulator, OneReplicaStandsForAll) {
  const Service service = service_of("llama-3.1-8b");
  Workload load{.input = {800, 1000}, .output = {400, 500}, .concurrency = 256};
  const PricedDeployment priced(service, aggregated("4xtp1"), typical_lengths(load));
  Observer forces_every_worker;
  for (load.seed = 0; load.seed < 3; ++load.seed) {
    const Measurement all = serve(priced, load, {}, {&forces_every_worker});
    const Measurement one = serve(priced, load);
    EXPECT_NEAR(one.per_second(one.output_tokens) / all.per_second(all.output_tokens), 1, 0.02);
  }
}

TEST(Simulator, ClientsBeyondTheCacheWaitAndAddNothing) {
  Service service = service_of("llama-3.1-70b");
  testing::shrink_cache(service, aggregated("tp2"), 35.5 * 2048);
  const Measurement crowded = run(service, aggregated("tp2"), fixed_load(1024, 1024, 384));
  const Measurement full = run(service, aggregated("tp2"), fixed_load(1024, 1024, 35));
  EXPECT_NEAR(crowded.running_time / crowded.duration, 35, 0.1);
  EXPECT_NEAR(crowded.waiting_time / crowded.duration, 349, 0.1);
  EXPECT_NEAR(crowded.per_second(crowded.output_tokens) / full.per_second(full.output_tokens), 1, 0.03);
}

TEST(Simulator, MoreClientsDoNotCollapseAttentionDpOutput) {
  for (const std::string& engine : engine_names()) {
    const Service service = service_of("deepseek-r1", engine, "gb200-nvl72", Format::nvfp4);
    PerSecond most;
    for (const int clients : {256, 1100, 3072}) {
      const Measurement measured = run(service, aggregated("dep8"), fixed_load(8192, 1024, clients));
      most = std::max(most, measured.per_second(measured.output_tokens));
      EXPECT_GT(measured.per_second(measured.output_tokens), 0.8 * most) << engine << " " << clients;
    }
  }
}

TEST(Simulator, TimeToFirstTokenGrowsWithThePrefillBacklog) {
  const Service service = service_of("deepseek-r1");
  const auto at = [&](int clients) {
    return run(service, testing::split("2xdep8", "dep32"), fixed_load(8192, 1024, clients));
  };
  const Measurement before = at(1024);
  const Measurement after = at(2048);
  // Prefill is saturated, so the added clients all queue for it.
  EXPECT_NEAR((after.ttft.mean() - before.ttft.mean()) * after.per_second(after.completed), 1024, 50);
}

TEST(Simulator, SpeculationIsOffUnlessAskedAndPaysToVerify) {
  class Steps : public Observer {
   public:
    void stepped(const StepRecord& record) override {
      if (record.decoding == 0) return;
      count += record.steps;
      tokens = record.batch.tokens();
    }
    int count = 0;
    double tokens = 0;
  };
  Service service = service_of("deepseek-r1");
  service.platform.engine.timing.acceptance_spread = 0;
  Workload load = fixed_load(100, 2953, 1);
  load.requests = 1;
  for (const auto& [drafts, steps_needed] : {std::pair(0, 2952), std::pair(3, 1000)}) {
    service.options.spec_tokens = drafts;
    service.options.spec_accept_length = 2952.0 / steps_needed;
    Steps steps;
    serve(PricedDeployment(service, aggregated("tp8"), typical_lengths(load)), load, {}, {&steps});
    EXPECT_NEAR(steps.count, steps_needed, 1);
    EXPECT_EQ(steps.tokens, drafts + 1);
  }
}

TEST(Simulator, UnevenAcceptanceKeepsTheMeanAndLengthensTheTail) {
  Service service = service_of("deepseek-r1");
  service.options.spec_tokens = 3;
  service.options.spec_accept_length = 2.5;
  Workload load = fixed_load(100, 500, 1);
  load.requests = 2000;
  const auto tpot = [&](double spread) {
    service.platform.engine.timing.acceptance_spread = spread;
    return run(service, aggregated("tp8"), load).tpot;
  };
  const Histogram even = tpot(0);
  const Histogram uneven = tpot(0.2);
  EXPECT_NEAR(uneven.mean() / even.mean(), 1, 0.01);
  // A log-normal of sigma 0.2 (1 - 1 / 2.5), at z = 1.28.
  EXPECT_NEAR(uneven.quantile(0.9) / even.quantile(0.9), std::exp(0.12 * (1.2816 - 0.06)), 0.02);
}

TEST(Simulator, OnlyEnginesThatOvercommitPreempt) {
  const auto preemptions = [](const char* engine) {
    Service service = service_of("llama-3.1-8b", engine);
    testing::shrink_cache(service, aggregated("tp1"), 30'000);
    return run(service, aggregated("tp1"),
               {.input = {100, 200}, .output = {2000, 4000}, .concurrency = 64, .requests = 200})
        .preemptions;
  };
  EXPECT_EQ(preemptions("trtllm"), 0);
  EXPECT_GT(preemptions("vllm"), preemptions("sglang"));
}

TEST(Simulator, AHandOffPaysForItsBytesAndItsPieces) {
  const Service service = service_of("deepseek-r1");
  const PricedDeployment priced(service, testing::split("dep8", "dep8"), {1000, 1000});
  // 1,836 pages of 32 tokens in each of 61 layers are 112,000 pieces.
  const Seconds time = priced.entry().handoff_time(priced.decode(), 1836 * 32, false);
  const Seconds wire = Bytes(1836.0 * 32 * 61 * 576) / BytesPerSecond(900e9);
  EXPECT_GT(time, wire + 112'000 * 0.5 * kMicrosecond);
}

TEST(Simulator, OffloadedWeightsCrossToTheGpuInEveryStep) {
  Service service = service_of("llama-3.1-405b");
  EXPECT_THROW(run(service, aggregated("tp2"), fixed_load(100, 20, 1)), Infeasible);
  service.options.offloaded_weights = 45 * kGigabyte;
  EXPECT_GT(run(service, aggregated("tp2"), fixed_load(100, 20, 1)).tpot.mean(),
            45 * kGigabyte / BytesPerSecond(225e9));
}

TEST(Simulator, KnowsAnOverloadFromABusyQueue) {
  const Service service = service_of("llama-3.1-70b");
  // Answers of one length would keep the clients in waves, which need fewer steps with prefill than arrivals
  // do.
  Workload scattered = fixed_load(2000, 200);
  scattered.output = {100, 300};
  Workload crowd = scattered;
  crowd.concurrency = 256;
  const Measurement saturated = run(service, aggregated("tp2", 64), crowd);
  for (const double share : {0.3, 0.9, 1.1, 1000.0}) {
    Workload load = scattered;
    load.rate = share * saturated.per_second(saturated.completed);
    EXPECT_EQ(run(service, aggregated("tp2", 64), load).overloaded, share > 1) << share;
  }
}

TEST(Simulator, ContextAndPipelineParallelismShortenAMillionTokenPrefill) {
  Service service = service_of("llama-3.1-70b");
  service.model.max_context = 2'000'000;
  Workload load = fixed_load(1'000'000, 2, 1);
  load.requests = 1;
  const auto ttft = [&](const char* prefill) {
    Deployment deployment = testing::split(prefill, "tp8");
    // Context ranks share a step's tokens, and each needs as many as before to fill its GPU.
    deployment.entry().max_step_tokens = 8192 * deployment.entry().pool.layout.cp;
    return run(service, deployment, load).ttft.mean();
  };
  for (const char* four_times_the_gpus : {"tp=8,cp=4", "tp=8,pp=4"}) {
    const double gain = ttft("tp8") / ttft(four_times_the_gpus);
    EXPECT_TRUE(gain > 3 && gain < 4.05) << four_times_the_gpus << " gains " << gain;
  }
}

}  // namespace
}  // namespace racktwin
