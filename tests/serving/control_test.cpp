#include <gtest/gtest.h>

#include "racktwin/core/random.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/serving/control/controller.hpp"
#include "racktwin/serving/routers/router.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {
namespace {

class Script : public Controller {
 public:
  using Action = std::function<void(Controls&)>;

  explicit Script(RetryRule rule) : rule_(rule) {}
  void at(double seconds, const Action& action) { actions_.schedule(Instant() + Seconds(seconds), action); }

  std::optional<RetryRule> retry_rule() const override { return rule_; }
  std::optional<Instant> next_turn() const override {
    return actions_.empty() ? std::nullopt : std::optional(actions_.next_time());
  }
  void take_turn(Controls& controls, Instant /*now*/) override { actions_.take()(controls); }

 private:
  RetryRule rule_;
  EventQueue<Action> actions_;
};

Script::Action stop(int worker) {
  return [=](Controls& controls) { controls.stop(std::array{worker}); };
}

Script::Action resume(int worker) {
  return [=](Controls& controls) { controls.resume(worker); };
}

class Controlled : public ::testing::Test {
 protected:
  Measurement run(const Deployment& deployment, const Workload& load, Script& script) const {
    return serve(PricedDeployment(service_, deployment, typical_lengths(load)), load, {}, {&script});
  }

  Service service_{{load_system("gb200-nvl72"), load_engine(kDefaultEngine)}, load_model("llama-3.1-8b")};
  Deployment one_ = Deployment::aggregated({parse_pool("tp1")});
  Workload lone_{.input = {100, 100}, .output = {1000, 1000}, .concurrency = 1, .requests = 1};
  RetryRule rule_{kSecond, 2, Seconds(60)};
};

TEST_F(Controlled, AnInterruptedRequestStartsAgainWhenItsWorkerResumes) {
  Script idle(rule_);
  idle.at(1000, stop(0));
  const Seconds undisturbed = run(one_, lone_, idle).duration;
  ASSERT_LT(undisturbed, Seconds(100));

  Script script(rule_);
  script.at(0.5, stop(0));
  script.at(30, resume(0));
  const Measurement measured = run(one_, lone_, script);
  EXPECT_EQ(measured.completed, 1);
  EXPECT_NEAR(measured.duration.value(), 30 + undisturbed.value(), 1e-6);
}

TEST_F(Controlled, ARequestIsLostOutOfPatienceOrOfRetries) {
  for (const auto& [retries, end] : {std::pair(2, 61.5), std::pair(0, 0.5)}) {
    Script script({kSecond, retries, Seconds(60)});
    script.at(0.5, stop(0));
    const Measurement measured = run(one_, lone_, script);
    EXPECT_EQ(measured.lost(), 1);
    EXPECT_NEAR(measured.duration.value(), end, 1e-6);
  }
}

TEST_F(Controlled, APricerSetsTheTimeOfEachStep) {
  struct Steady final : StepPricer {
    Round price(const Batch& /*batch*/) override { return {.period = kSecond}; }
  } pricing;
  Script script(rule_);
  script.at(0, [&](Controls& controls) { controls.set_pricer(0, &pricing); });
  EXPECT_NEAR(run(one_, lone_, script).tpot.mean().value(), 1, 1e-6);
}

// The simulator's closing audit throws if any request or byte of cache is left behind.
TEST_F(Controlled, RandomStopsLeaveEveryRequestCompletedOrLost) {
  const Deployment aggregated = Deployment::aggregated({parse_pool("4xtp1"), 4});
  const Deployment split = Deployment::split({parse_pool("2xtp1")}, {parse_pool("2xtp1"), 4});
  const Workload load{
      .input = {1000, 4000}, .output = {1, 40}, .prefix_tokens = 512, .concurrency = 24, .requests = 200};
  double lost = 0;
  for (int seed = 0; seed < 24; ++seed) {
    Random random(seed, "stops");
    service_.options.router = router_names()[seed % router_names().size()];
    Script script({20 * kMillisecond, 1, 100 * kMillisecond});
    for (int outage = 0; outage < 12; ++outage) {
      const double start = 2 * random.uniform();
      const int worker = random.between(0, 3);
      script.at(start, stop(worker));
      script.at(start + 0.4 * random.uniform(), resume(worker));
    }
    const Measurement measured = run(seed % 2 == 0 ? aggregated : split, load, script);
    EXPECT_EQ(measured.completed + measured.lost(), 200) << seed;
    lost += measured.lost();
  }
  EXPECT_GT(lost, 0);
}

}  // namespace
}  // namespace racktwin
