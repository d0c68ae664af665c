#include "racktwin/core/parallel.hpp"
#include "racktwin/planner/layouts.hpp"
#include "racktwin/planner/limit.hpp"
#include "racktwin/planner/planner.hpp"
#include "racktwin/planner/rates.hpp"
#include "racktwin/planner/shapes.hpp"
#include "support/random_layout.hpp"
#include "support/service.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::pick;
using testing::service_of;

PlanQuestion question_of(const Service& service, int gpus, const Workload& load, const Targets& targets) {
  return {
      .load = load, .targets = targets, .usable = usable_gpus_per_domain(service.platform.system, {}, gpus)};
}

std::optional<Plan> best_plan(const Service& service, const PlanQuestion& question) {
  return Planner(service, question, Among::tried).best().plan;
}

double best_rate(const Service& service, const PlanQuestion& question) {
  const std::optional<Plan> plan = best_plan(service, question);
  return plan ? plan->merit : 0;
}

Service random_service(Random& random) {
  return service_of(pick(random, std::array{"llama-3.1-8b", "qwen3-30b-a3b", "qwen3-32b", "gpt-oss-20b"}),
                    pick(random, engine_names()), pick(random, std::array{"gb200-nvl72", "hgx-h200"}));
}

Workload random_load(Random& random) {
  return testing::fixed_load(pick(random, std::array{500, 2000, 8000}), pick(random, std::array{100, 400}));
}

Targets random_targets(Random& random) {
  return {Target{Seconds(0.3 + 2 * random.uniform())}, Target{(6 + 30 * random.uniform()) * kMillisecond}};
}

// Every count of workers of every kind, whatever the closed forms expect of it.
std::vector<Deployment> every_deployment(const Service& service, const PlanQuestion& question,
                                         int most_gpus) {
  WorkerKinds kinds =
      kinds_within(service, worker_curves(service, question, Among::tried), question.targets, {});
  std::vector<Deployment> all;
  for (const PoolKinds& shape : shapes_of(kinds, Among::tried)) {
    for (int prefills = 1; prefills <= (shape.prefill != nullptr ? most_gpus : 1); ++prefills) {
      for (int decodes = 1; shape.with(prefills, decodes, 1).gpus() <= most_gpus; ++decodes)
        all.push_back(shape.with(prefills, decodes, 1));
    }
  }
  return all;
}

std::vector<std::string> those_that_hold(const Service& service, const Targets& targets,
                                         const std::vector<Deployment>& all, const Workload& load) {
  std::vector<std::string> held(all.size());
  parallel_for(all.size(), [&](std::size_t at) {
    Trials trials(service, targets);
    if (trials.confirm(all[at], load).holds) held[at] = to_string(all[at]);
  });
  std::erase(held, "");
  return held;
}

// CI asks a few; RACKTWIN_EVERY_QUESTION=1 asks 30.
const int kTrials = testing::kSanitized ? 1 : (std::getenv("RACKTWIN_EVERY_QUESTION") != nullptr ? 30 : 8);

TEST(Search, NoCandidateOfASmallBudgetCarriesMore) {
  Random random(4, "brute force");
  for (int trial = 0; trial < kTrials; ++trial) {
    const Service service = random_service(random);
    const int gpus = testing::kSanitized ? 1 : random.between(2, 6);
    const PlanQuestion question = question_of(service, gpus, random_load(random), random_targets(random));
    const SearchResult result = Planner(service, question, Among::tried).best();
    ASSERT_TRUE(result.plan && result.exhaustive) << trial;
    for (const int above : {1, 2, 4}) {
      const Workload load = at_rate(
          question.load, rate_on_rung(rung_of(PerSecond(result.plan->merit * 1.005), 1) + above - 1, 1));
      EXPECT_EQ(those_that_hold(service, question.targets, every_deployment(service, question, gpus), load),
                std::vector<std::string>())
          << fmt::format("trial {}: {} rungs above {} at {}", trial, above,
                         to_string(result.plan->deployment), result.plan->merit);
    }
  }
}

TEST(Search, NoCandidateCarriesALoadOnFewerGpus) {
  Random random(7, "cheapest");
  for (int trial = 0; trial < kTrials; ++trial) {
    const Service service = random_service(random);
    PlanQuestion question = question_of(service, testing::kSanitized ? 1 : random.between(3, 7),
                                        random_load(random), random_targets(random));
    const Plan most = best_plan(service, question).value();
    question.usable.clear();
    if (trial % 4 == 3) {
      question.load.concurrency =
          static_cast<int>(most.measurement.running_time / most.measurement.duration) + 1;
    } else {
      question.load.rate = PerSecond(0.9 * most.merit);
    }
    const Deployment found = best_plan(service, question).value().deployment;
    EXPECT_EQ(those_that_hold(service, question.targets,
                              every_deployment(service, question, found.gpus() - 1), question.load),
              std::vector<std::string>())
        << fmt::format("trial {}: {}", trial, to_string(found));
  }
}

TEST(Search, NoCandidateOfARacksSizeIsCheaper) {
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const Service service = service_of("glm-5", "trtllm", "gb200-nvl72", Format::nvfp4);
  const PlanQuestion question{.load = at_rate(testing::fixed_load(8192, 1024), PerSecond(60)),
                              .targets = {Target{3 * kSecond}, Target{25 * kMillisecond}}};
  const Deployment found = best_plan(service, question).value().deployment;
  std::vector<Deployment> all = every_deployment(service, question, found.gpus() - 1);
  // One that has room for another worker does no better than it would with it.
  std::erase_if(all, [&](const Deployment& each) {
    return std::ranges::any_of(
        each.shapes(), [&](const Pool& pool) { return each.gpus() + pool.layout.gpus() < found.gpus(); });
  });
  fmt::print("{} against {} others\n", to_string(found), all.size());
  EXPECT_EQ(those_that_hold(service, question.targets, all, question.load), std::vector<std::string>());
}

TEST(Search, MoreGpusOrLooserTargetsNeverDeliverLess) {
  Random random(5, "monotone");
  for (int trial = 0; trial < (testing::kSanitized ? 1 : 4); ++trial) {
    const Service service = random_service(random);
    const Workload load = random_load(random);
    Targets targets = random_targets(random);
    int gpus = random.between(1, 8);
    double output = 0;
    for (int change = 0; change < (testing::kSanitized && output > 0 ? 3 : 6); ++change) {
      const double next = best_rate(service, question_of(service, gpus, load, targets));
      // Another deployment has other luck in its confirmation.
      EXPECT_GE(next, 0.97 * output) << "trial " << trial << ", change " << change;
      output = next;
      if (change % 2 == 0) gpus += random.between(1, 6);
      if (change % 2 == 1)
        (random.uniform() < 0.5 ? targets.ttft : targets.tpot)->limit *= 1 + random.uniform();
    }
    EXPECT_GT(output, 0);
  }
}

TEST(Search, ACrowdWithLongTailsHoldsOnFreshSeeds) {
  if (testing::kSanitized) GTEST_SKIP() << "long runs";
  const Service service = service_of("deepseek-r1", "trtllm", "gb200-nvl72", Format::nvfp4);
  const Targets targets{Target{3 * kSecond, 90}, Target{25 * kMillisecond}};
  const Workload load{.input = parse_length_range("mean=3000,p99=20000,max=60000"),
                      .output = parse_length_range("mean=800,p99=5000,max=10000")};
  Plan plan = best_plan(service, question_of(service, 72, load, targets)).value();
  int misses = 0;
  for (plan.load.seed = 100; plan.load.seed < 120; ++plan.load.seed)
    misses += target_ratio(testing::run(service, plan.deployment, plan.load), targets) > 1 ? 1 : 0;
  EXPECT_LE(misses, 1);
}

TEST(Search, ATargetThatALightLoadMeetsHasAPlan) {
  Random random(6, "light");
  for (int trial = 0; trial < kTrials; ++trial) {
    const Service service =
        service_of(pick(random, std::array{"qwen3-8b", "gpt-oss-20b"}), pick(random, engine_names()));
    const Workload load =
        testing::fixed_load(pick(random, std::array{32, 128, 4000}), pick(random, std::array{4, 32, 400}));
    Workload light = load;
    light.rate = PerSecond(0.05);
    const Measurement run = testing::run(service, testing::aggregated("tp1"), light);
    const Targets targets{Target{1.1 * run.ttft.mean()}, Target{1.1 * run.tpot.mean()}};
    EXPECT_GE(best_rate(service, question_of(service, 1, load, targets)), light.rate->value()) << trial;
  }
}

TEST(Search, AllLayoutsHoldEverySplitIntoPowersOfTwo) {
  const Service service = service_of("deepseek-r1", "trtllm", "gb200-nvl72", Format::nvfp4);
  const std::vector<Layout> tried = candidate_layouts(service, 72, 8192, {.takes_untried = true});
  for (int ranks = 1; ranks <= 64; ranks *= 2) {
    for (int slices = 1; slices <= std::min(ranks, 16); slices *= 2) {
      EXPECT_EQ(std::ranges::count(tried, Layout{.dp = ranks, .ep = ranks / slices}), 1) << ranks;
      if (ranks > 16) continue;
      EXPECT_EQ(std::ranges::count(tried, Layout{.tp = ranks, .ep = ranks / slices}), 1) << ranks;
    }
  }
}

TEST(Search, KeepsAPrefillOnlyLoadNearlyBusy) {
  const Service service = service_of("llama-3.1-8b");
  const Measurement crowded =
      testing::run(service, testing::aggregated("tp1"), testing::fixed_load(1024, 1, 256));
  const double share = best_rate(service, question_of(service, 1, testing::fixed_load(1024, 1), {})) /
                       crowded.per_second(crowded.completed).value();
  EXPECT_GT(share, 0.9);
  EXPECT_LT(share, 1);
}

TEST(Search, EightRacksGiveAtLeastEightTimesOne) {
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const Service service = service_of("deepseek-r1", "trtllm", "gb200-nvl72", Format::nvfp4);
  const Targets targets{Target{2 * kSecond}, Target{20 * kMillisecond}};
  const auto on = [&](int gpus) {
    return best_rate(service, question_of(service, gpus, testing::fixed_load(8192, 1024), targets));
  };
  EXPECT_GE(on(576), 8 * on(72) * (1 - 1e-12));
}

TEST(Search, GivesTheNearestPlanWhereNoneMeetsTheTargets) {
  const Service service = service_of("llama-3.1-70b");
  const PlanQuestion question =
      question_of(service, 4, testing::fixed_load(1000, 100), {.tpot = Target{kMillisecond}});
  const Planner planner(service, question, Among::tried);
  EXPECT_FALSE(planner.best().plan);
  const Plan nearest = planner.nearest().value();
  // Reading 70 GB over four GPUs at 8 TB/s takes 2.2 ms.
  EXPECT_GT(nearest.token_time(), 2.2 * kMillisecond);
  EXPECT_EQ(to_string(nearest.deployment), "tp4");
}

TEST(Rates, FurthestFindsEveryThreshold) {
  for (int most = 0; most < 20; ++most) {
    for (int last = 0; last <= most; ++last)
      EXPECT_EQ(furthest(most, [&](int step) { return step <= last; }), last);
  }
}

TEST(Spares, ATraysLossLeavesWhatWasSized) {
  const System rack = load_system("gb200-nvl72");
  for (const Deployment& core :
       {testing::split("10xdep4", "dep16"), testing::split("3xtp1", "2xtp2"), testing::aggregated("tp1")}) {
    const Deployment left = left_after_losing(with_spares(core, rack, Part::tray), rack, Part::tray).value();
    for (std::size_t pool = 0; pool < core.pools.size(); ++pool)
      EXPECT_GE(left.pools[pool].pool.workers, core.pools[pool].pool.workers);
  }
  EXPECT_FALSE(left_after_losing(testing::split("10xdep4", "dep32"), rack, Part::tray));
  EXPECT_EQ(to_string(left_after_losing(testing::aggregated("36xtp2"), rack, Part::tray).value()), "34xtp2");
  EXPECT_EQ(to_string(left_after_losing(testing::aggregated("20xtp8"), rack, Part::rack).value()), "11xtp8");
}

}  // namespace
}  // namespace racktwin
