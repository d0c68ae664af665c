#include "racktwin/workload/sessions.hpp"

#include "racktwin/workload/history.hpp"
#include "support/service.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::aggregated;
using testing::service_of;

Workload agents() {
  return {.input = {4000, 8000},
          .output = parse_length_range("mean=100,p90=220,max=1000"),
          .turns = {{10, 30}, {100, 500}, parse_pause("p50=2s,p90=20s,max=300s")}};
}

// Leaves out the requests that end before the sessions have spread out.
class LatePart : public Observer {
 public:
  void completed(const Request& request, Instant now) override {
    if (request.number < 20'000 || request.number > 70'000) return;
    if (++count == 1) first = now;
    last = now;
    time += now - request.sent;
    inputs += request.arrival.input;
    hits += request.hit_tokens[0];
  }

  double count = 0, inputs = 0, hits = 0;
  Seconds time;
  Instant first, last;
};

TEST(Sessions, ASteadyStartAgreesWithALongRunFromCold) {
  if (testing::kSanitized) GTEST_SKIP() << "a long run";
  Service service = service_of("llama-3.1-8b");
  service.options.router = "cache-aware";
  for (const double cache_tokens : {2e6, 4e5}) {
    testing::shrink_cache(service, aggregated("tp1"), cache_tokens);
    for (const bool is_closed : {true, false}) {
      Workload load = agents();
      if (is_closed) load.concurrency = 200;
      if (!is_closed) load.rate = PerSecond(0.8);
      // A cache that is too small makes a run wander.
      constexpr int kSeeds = 5;
      double hits = 0;
      PerSecond flow;
      Seconds response;
      for (load.seed = 0; load.seed < kSeeds; ++load.seed) {
        const Measurement steady = testing::run(service, aggregated("2xtp1"), load);
        hits += steady.hit_ratio() / kSeeds;
        flow += steady.per_second(steady.completed) / kSeeds;
        response += steady.e2e.mean() / kSeeds;
      }
      load.requests = 80'000;
      LatePart late;
      serve(PricedDeployment(service, aggregated("2xtp1"), typical_lengths(load)), load, {}, {&late});
      SCOPED_TRACE(fmt::format("{} tokens, closed: {}", cache_tokens, is_closed));
      EXPECT_NEAR(flow * (late.last - late.first) / late.count, 1, 0.06);
      EXPECT_NEAR(response * late.count / late.time, 1, 0.15);
      EXPECT_NEAR(hits, late.hits / late.inputs, 0.03);
    }
  }
}

// Long answers outlast a run of many sessions, so they have to be under way when it starts.
TEST(Sessions, AShortRunOfManyHasTheLoadsOwnMeans) {
  Workload load = agents();
  load.output = parse_length_range("mean=400,p50=100,max=30000");
  load.concurrency = 8000;
  const Service service = service_of("llama-3.1-8b");
  load = load.within(service.model.max_context);
  const Measurement measured = testing::run(service, aggregated("72xtp1"), load);
  EXPECT_NEAR(measured.output_tokens / measured.completed / typical_lengths(load).output, 1, 0.08);
}

TEST(Sessions, AnOverloadOfThemIsFound) {
  Workload load = agents();
  load.rate = PerSecond(20);
  EXPECT_TRUE(testing::run(service_of("llama-3.1-8b"), aggregated("tp1"), load).overloaded);
  load.rate = PerSecond(0.2);
  EXPECT_FALSE(testing::run(service_of("llama-3.1-8b"), aggregated("tp1"), load).overloaded);
}

TEST(Sessions, ARecordedTurnWaitsForTheAnswerAndItsPause) {
  struct : ArrivalStream {
    std::optional<Arrival> next() override {
      if (++given > 2) return std::nullopt;
      return Arrival{.time = (given - 1) * kHour,
                     .input = 100,
                     .output = 500,
                     .session = 0,
                     .pause = given == 2 ? std::optional(3 * kSecond) : std::nullopt};
    }
    int given = 0;
  } stream;
  const Service service = service_of("llama-3.1-8b");
  const Measurement measured = serve(PricedDeployment(service, aggregated("tp1"), {100, 500}), stream);
  EXPECT_NEAR((measured.duration - 2 * measured.e2e.mean()).value(), 3, 1e-3);
}

TEST(Sessions, WhatACacheKeepsFollowsThePauses) {
  const Workload load{
      .input = {1000, 1000}, .output = {100, 100}, .turns = {{2, 2}, {50, 50}, {8 * kSecond}}};
  const Sessions sessions(load, 10'000);
  // Every other request comes back for 1,100 tokens, after an exponential pause.
  for (const Sessions::Retention& each : sessions.retention()) {
    const double kept = -std::expm1(-each.time.value() / 8);
    EXPECT_NEAR(each.reused, 550 * kept, 15);
    EXPECT_NEAR(each.held.value() / (550 * 8 * kept + 625 * each.time.value()), 1, 0.03);
  }
}

}  // namespace
}  // namespace racktwin
