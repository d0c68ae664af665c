#include "racktwin/planner/search.hpp"

#include "racktwin/core/parallel.hpp"
#include "racktwin/planner/layouts.hpp"
#include "racktwin/planner/ranking.hpp"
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

double best_output(const Service& service, const PlanQuestion& question) {
  const SearchResult result = search(service, question);
  return result.best ? result.best->output().value() : 0;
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

std::vector<Candidate> every_candidate(const CandidateSpace& space) {
  const Screening screening = space.screen([](const Candidate&) { return Score(); });
  std::vector<Candidate> all;
  for (const Scored& leader : screening.leaders)
    std::ranges::copy(space.family_of(leader.candidate), std::back_inserter(all));
  EXPECT_EQ(std::ssize(all), screening.evaluated);
  return all;
}

TEST(Ranking, HandsOutWhatSortingEveryCandidateWould) {
  Random random(6, "ranking");
  const Service service = random_service(random);
  const PlanQuestion question = question_of(service, 4, random_load(random), {});
  const CandidateSpace space(service, question);
  // It leaves some out, and gives many the same score.
  const Merit merit = [](const Candidate& candidate) {
    return candidate.clients % 3 == 0 ? std::nullopt : std::optional(Score{1.0 * (candidate.clients % 7)});
  };
  std::vector<std::pair<int, Candidate::Key>> sorted;
  for (const Candidate& candidate : every_candidate(space)) {
    if (merit(candidate)) sorted.emplace_back(-(candidate.clients % 7), candidate.key());
  }
  std::ranges::sort(sorted);

  Ranking ranking(space, merit);
  const std::vector<Scored> leaders = space.screen(merit).leaders;
  ASSERT_LT(leaders.size(), sorted.size());
  for (const Scored& leader : leaders) ranking.add_family(leader);
  for (const auto& [score, key] : sorted) ASSERT_EQ(ranking.next().value().key(), key);
  EXPECT_FALSE(ranking.next());
}

TEST(Search, EqualsBruteForceOnASmallBudget) {
  Random random(4, "brute force");
  for (int trial = 0; trial < (testing::kSanitized ? 1 : 6); ++trial) {
    const Service service = random_service(random);
    PlanQuestion question = question_of(service, testing::kSanitized ? 1 : random.between(2, 4),
                                        random_load(random), random_targets(random));
    const CandidateSpace space(service, question);
    const double found = best_output(service, question);
    // Settling all would take minutes. These margins are wider than the search's, and owe nothing to the
    // closed forms.
    const auto is_far_off = [&](const Measurement& so_far, double waves) {
      return so_far.per_second(so_far.output_tokens).value() * (1.05 + 0.8 / waves) < found ||
             target_ratio(so_far, question.targets) > 1.1 + 2 / waves;
    };
    const std::vector<Candidate> all = every_candidate(space);
    std::vector<double> outputs(all.size());
    Trials trials(service, question.targets);
    parallel_for(all.size(), [&](std::size_t at) {
      Plan plan = space.plan_of(all[at], space.seated_copies(all[at]));
      plan = trials.run(plan.deployment, plan.load, is_far_off);
      if (target_ratio(plan.measurement, question.targets) <= 1) outputs[at] = plan.output().value();
    });
    const Candidate& best = all[std::ranges::max_element(outputs) - outputs.begin()];
    EXPECT_EQ(found, std::ranges::max(outputs))
        << fmt::format("trial {}: {} for {} clients, screened at {} tok/s and {} s, with an optimism of {}",
                       trial, to_string(space.plan_of(best, best.copies).deployment), best.clients,
                       best.requests_per_s * space.traffic().typical.output, best.tpot_s, best.optimism);
  }
}

TEST(Search, MoreGpusOrLooserTargetsNeverDeliverLess) {
  Random random(5, "monotone");
  for (int trial = 0; trial < (testing::kSanitized ? 1 : 12); ++trial) {
    const Service service = random_service(random);
    const Workload load = random_load(random);
    Targets targets = random_targets(random);
    int gpus = random.between(1, 8);
    double output = 0;
    for (int change = 0; change < (testing::kSanitized ? 3 : 6); ++change) {
      const double next = best_output(service, question_of(service, gpus, load, targets));
      EXPECT_GE(next, output) << "trial " << trial << ", change " << change;
      output = next;
      if (change % 2 == 0) gpus += random.between(1, 6);
      if (change % 2 == 1)
        (random.uniform() < 0.5 ? targets.ttft : targets.tpot)->limit *= 1 + random.uniform();
    }
    EXPECT_GT(output, 0);
  }
}

TEST(Search, AllLayoutsHoldEverySplitIntoPowersOfTwo) {
  const Service service = service_of("deepseek-r1", "trtllm", "gb200-nvl72", Format::nvfp4);
  const std::vector<Layout> tried = candidate_layouts(service, 72, 8192, {.beyond_engine = true});
  for (int ranks = 1; ranks <= 64; ranks *= 2) {
    for (int slices = 1; slices <= std::min(ranks, 16); slices *= 2) {
      EXPECT_EQ(std::ranges::count(tried, Layout{.dp = ranks, .ep = ranks / slices}), 1) << ranks;
      if (ranks > 16) continue;
      EXPECT_EQ(std::ranges::count(tried, Layout{.tp = ranks, .ep = ranks / slices}), 1) << ranks;
    }
  }
}

TEST(Search, FindsTheClientsThatKeepAPrefillOnlyLoadBusy) {
  const Service service = service_of("llama-3.1-8b");
  const Measurement crowded =
      testing::run(service, testing::aggregated("tp1"), testing::fixed_load(1024, 1, 256));
  EXPECT_GT(best_output(service, question_of(service, 1, testing::fixed_load(1024, 1), {})),
            0.97 * crowded.per_second(crowded.output_tokens).value());
}

TEST(Search, EightRacksGiveAtLeastEightTimesOne) {
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const Service service = service_of("deepseek-r1", "trtllm", "gb200-nvl72", Format::nvfp4);
  const Targets targets{Target{2 * kSecond}, Target{20 * kMillisecond}};
  const auto on = [&](int gpus) {
    return best_output(service, question_of(service, gpus, testing::fixed_load(8192, 1024), targets));
  };
  EXPECT_GE(on(576), 8 * on(72) * (1 - 1e-12));
}

TEST(Search, GivesTheNearestPlanWhereNoneMeetsTheTargets) {
  const Service service = service_of("llama-3.1-70b");
  const SearchResult result = search(
      service, question_of(service, 4, testing::fixed_load(1000, 100), {.tpot = Target{kMillisecond}}));
  ASSERT_TRUE(!result.best && result.nearest);
  // Reading 70 GB over four GPUs at 8 TB/s takes 2.2 ms.
  EXPECT_GT(result.nearest->token_time(), 2.2 * kMillisecond);
  EXPECT_EQ(to_string(result.nearest->deployment), "tp4");
}

TEST(Search, TheCheapestDeploymentCarriesTheRateAndNoSmallerOneOfItsKindDoes) {
  const Service service = service_of("llama-3.1-70b");
  PlanQuestion question{.load = testing::fixed_load(4000, 200),
                        .targets = {Target{2 * kSecond, 99}, Target{30 * kMillisecond}},
                        .billing = BillingUnit::gpu};
  question.load.rate = PerSecond(testing::kSanitized ? 5 : 60);
  const Plan best = *search(service, question).best;
  EXPECT_LE(target_ratio(best.measurement, question.targets), 1);
  EXPECT_NEAR(best.measurement.per_second(best.measurement.completed) / *question.load.rate, 1, 1e-9);
  for (const bool of_prefill : {false, true}) {
    Deployment smaller = best.deployment;
    if (--(of_prefill ? smaller.entry() : smaller.decoding()).pool.workers == 0) continue;
    const Measurement measured = testing::run(service, smaller, question.load);
    EXPECT_TRUE(measured.overloaded || target_ratio(measured, question.targets) > 1) << to_string(smaller);
  }
}

}  // namespace
}  // namespace racktwin
