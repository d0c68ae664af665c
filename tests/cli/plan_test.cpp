#include "cli/shell.hpp"
#include "support/random_layout.hpp"

namespace racktwin::testing {
namespace {

std::string joined(const nlohmann::json& argv) {
  std::string arguments;
  for (const auto& argument : argv) arguments += fmt::format("'{}' ", argument.get<std::string>());
  return arguments;
}

void expect_argv_reproduces(const nlohmann::json& plan) {
  const nlohmann::json again = racktwin(joined(plan["argv"]) + "--json").json();
  for (const auto& [key, value] : plan.items()) {
    if (key == "argv" || key == "concurrency") continue;
    EXPECT_EQ(again[key], value) << key << " of " << joined(plan["argv"]);
  }
}

nlohmann::json plans_of(const std::string& question) {
  return racktwin("plan --json --brief " + question).json()["results"][0];
}

TEST(Plan, EveryFigureIsOneThatEstimateReproduces) {
  const std::string question =
      "plan qwen3-30b-a3b --precision fastest --gpus 6 --isl 1600:2000 --osl 200 --tpot 15ms --ttft p90:1s "
      "--seed 7 --gpu-hour-price 3.1 --json";
  const Outcome outcome = racktwin(question);
  const nlohmann::json result = outcome.json()["results"][0];
  EXPECT_GT(result["evaluated"], 10);
  EXPECT_LE(result["best"]["tpot_ms"]["mean"], 15);
  expect_argv_reproduces(result["best"]);
  ASSERT_GE(result["frontier"].size(), 4);
  for (const auto& plan : result["frontier"]) expect_argv_reproduces(plan);
  EXPECT_EQ(racktwin(question + " --threads 1").out, outcome.out);
}

TEST(Plan, ASystemThatMissesHasANearestPlanAndNoRatio) {
  const std::string question =
      "plan llama-3.1-70b --precision fp8 --gpus 4 --isl 1k --osl 100 --system gb200-nvl72 --system "
      "hgx-h100 ";
  const Outcome outcome = racktwin(question + "--tpot 7.5ms");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.out, "misses the targets"));
  EXPECT_FALSE(contains(outcome.out, "per dollar"));
  const Outcome none = racktwin(question + "--tpot 1ms --json");
  EXPECT_EQ(none.status, 3);
  EXPECT_TRUE(none.json()["results"][1]["best"].is_null());
  EXPECT_GT(none.json()["results"][1]["nearest"]["tpot_ms"]["mean"], 1);
}

TEST(Plan, WithoutTargetsALossMissesNone) {
  const Outcome outcome =
      racktwin("plan llama-3.1-8b --isl 4k --osl 1 --max-pp 1 --request-rate 270/s --brief");
  EXPECT_TRUE(contains(outcome.out, "is left, and cannot carry this load")) << outcome.out;
}

TEST(Plan, WarnsOfEachSystemsLosses) {
  const ScratchFolder folder;
  const std::string trace =
      folder.write("trace.csv", "timestamp_s,input_tokens,output_tokens\n0,100,4\n1,900000,4\n");
  EXPECT_TRUE(contains(
      racktwin("plan llama-3.1-8b --gpus 1 --system gb200-nvl72 --system hgx-h100 --json --brief --trace " +
               trace)
          .err,
      "hgx-h100: 1 rejected"));
}

TEST(Plan, PlansOnWhatAFailedTrayLeaves) {
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const nlohmann::json best =
      racktwin("plan llama-3.1-8b --isl 1k --osl 100 --tpot 10ms --fail tray:3 --json")
          .json()["results"][0]["best"];
  EXPECT_TRUE(best["gpus"] > 60 && best["gpus"] <= 68);
  EXPECT_EQ(best["gpus_paid"], 72);
  expect_argv_reproduces(best);
}

TEST(Plan, ConfirmsATracesDeploymentByReplayingIt) {
  const nlohmann::json best =
      racktwin("plan llama-3.1-70b --trace examples/trace.csv --speedup 5 --ttft p99:2s --json")
          .json()["results"][0]["best"];
  EXPECT_EQ(best["argv"][0], "replay");
  EXPECT_LE(best["ttft_ms"]["p99"], 2000);
  expect_argv_reproduces(best);
}

TEST(Plan, SaysWhichOfATracesRequestsNoPlanServes) {
  const Outcome outcome =
      racktwin("plan llama-3.1-8b --trace examples/trace.csv --max-model-len 2000 --gpus 2 --json");
  EXPECT_TRUE(contains(outcome.err, "rejected: longer than the model's limit of 2,000"));
  EXPECT_EQ(outcome.json()["results"][0]["losses"].size(), 1);
  EXPECT_EQ(outcome.status, 3);
  EXPECT_TRUE(outcome.json()["results"][0]["best"].is_null());
  EXPECT_TRUE(contains(outcome.err, "of 300 requests are rejected"));
  EXPECT_TRUE(contains(outcome.err, "serving them all takes 1 GPU"));
}

TEST(Plan, GrowsPastAnOverloadThatOneMoreWorkerDoesNotCure) {
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const Outcome outcome = racktwin("plan llama-3.1-8b --trace examples/trace.csv --speedup 300 --json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.json()["results"][0]["best"]["overloaded"], false);
}

// CI asks a few of them; RACKTWIN_EVERY_QUESTION=1 asks all 30.
TEST(Plan, TheBestStartsAndHoldsOnOtherSeeds) {
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  Random random(15, "questions");
  const int questions = std::getenv("RACKTWIN_EVERY_QUESTION") != nullptr ? 30 : 6;
  for (int asked = 0; asked < questions; ++asked) {
    std::string question =
        pick(random, std::array{"deepseek-r1 --precision fastest", "llama-3.1-70b --precision fp8",
                                "qwen3-235b-a22b --precision fp8", "gpt-oss-120b", "qwen3-32b",
                                "glm-5 --precision fastest", "minimax-m2.5"});
    question += pick(random, std::array{" --engine trtllm", " --engine sglang", " --engine vllm"});
    question += pick(random, std::array{" --system gb200-nvl72", " --system gb300-nvl72",
                                        " --system hgx-b200", " --system hgx-h200"});
    question += pick(random, std::array{" --isl 8192 --osl 1024", " --isl 1000:3000 --osl 200:600",
                                        " --isl 1024 --osl 1024", " --isl 4000 --osl 128"});
    question += pick(random, std::array{" --ttft 2s --tpot 30ms", " --ttft p99:5s --tpot 50ms",
                                        " --ttft p90:3s --tpot p90:40ms", " --tpot 40ms"});
    question +=
        pick(random, std::array{" --gpus 32", " --gpus 72", " --request-rate 10/s", " --request-rate 40/s"});
    const nlohmann::json best = plans_of(question)["best"];
    ASSERT_FALSE(best.is_null()) << question;
    EXPECT_EQ(best["starts"], true) << question;
    EXPECT_NE(best["evidence"], "untried") << question;
    EXPECT_TRUE(contains(joined(best["argv"]), "--request-rate"));
    int held = 0;
    for (int seed = 1; seed <= 5; ++seed)
      held += racktwin(fmt::format("{} --seed {}", joined(best["argv"]), seed)).status == 0 ? 1 : 0;
    EXPECT_GE(held, 4) << question;
    fmt::print("{} of 5: {}: {}\n", held, question, best["deployment"].get<std::string>());
  }
}

TEST(Plan, ShowsAnUntriedPlanBesideTheBest) {
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  // Seven GPUs hold this model only as a worker of four, or in shapes that nobody has run.
  const std::string question =
      "deepseek-r1 --precision nvfp4 --gpus 7 --isl 1k --osl 200 --tpot 50ms --engine trtllm --spec-tokens 0";
  const nlohmann::json plans = plans_of(question);
  EXPECT_EQ(plans["best"]["gpus"], 4);
  EXPECT_EQ(plans["untried"]["evidence"], "untried");
  EXPECT_GT(plans["untried"]["output_tok_s"], plans["best"]["output_tok_s"]);
  expect_argv_reproduces(plans["untried"]);
  EXPECT_GE(plans_of(question + " --all-layouts")["best"]["output_tok_s"], plans["untried"]["output_tok_s"]);
  EXPECT_TRUE(
      exits(3, "plan deepseek-r1 --precision nvfp4 --gpus 3 --isl 1k --osl 200", "--all-layouts accepts it"));
}

TEST(Plan, SizesForHeadroomAndForALoss) {
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const std::string question =
      "llama-3.1-70b --precision fp8 --isl 4000 --osl 200 --ttft 2s --tpot 30ms --request-rate 40/s --engine "
      "trtllm ";
  const nlohmann::json plain = plans_of(question);
  EXPECT_EQ(plain["after_loss"][0]["meets_targets"], false);
  EXPECT_GE(plain["capacity_requests_per_s"], 40);
  expect_argv_reproduces(plain["spread"]);

  const nlohmann::json roomy = plans_of(question + "--headroom 50%")["best"];
  EXPECT_EQ(racktwin(joined(roomy["argv"]) + "--request-rate 60/s").status, 0);
  EXPECT_EQ(racktwin(joined(plain["best"]["argv"]) + "--request-rate 60/s").status, 3);

  const nlohmann::json tray = plans_of(question + "--survive tray");
  EXPECT_GE(tray["best"]["gpus"], plain["best"]["gpus"].get<int>() + 4);
  EXPECT_EQ(racktwin(joined(tray["after_loss"][0]["argv"])).status, 0);
  const nlohmann::json rack = plans_of(question + "--survive rack");
  EXPECT_EQ(rack["best"]["racks"], 2);
  EXPECT_EQ(rack["best"]["gpus"], 2 * plain["best"]["gpus"].get<int>());
  EXPECT_EQ(racktwin(joined(rack["after_loss"][0]["argv"])).status, 0);
  expect_argv_reproduces(rack["best"]);
  // A CDU takes its rack with it.
  const std::string lost = joined(rack["best"]["argv"]) + "--requests 8000 --fail cdu:0@1s --json";
  EXPECT_EQ(racktwin(lost).json()["lost"], 0);
  EXPECT_EQ(racktwin(joined(rack["best"]["argv"]) + "--billing-unit rack --json").json()["gpus_paid"], 144);
  EXPECT_TRUE(exits(3, "plan " + question + "--survive rack --gpus 76", "raise the budget"));
}

TEST(Plan, TheChosenSettingIsAsGoodAsAnyOther) {
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const std::string question =
      "qwen3.5-35b-a3b --system hgx-h100 --gpus 2 --isl 1k --osl 300 --tpot 12ms --max-pp 1 --engine vllm "
      "--precision fp8 --spec-tokens 0 ";
  const auto output = [&](const std::string& setting) {
    return plans_of(question + setting)["best"]["output_tok_s"].get<double>();
  };
  for (const auto& [option, best, others] :
       std::vector<std::tuple<std::string, std::string, std::vector<std::string>>>{
           {"--engine ", "best", {"trtllm", "sglang", "vllm"}},
           {"--spec-tokens ", "best", {"0", "1", "3"}},
           {"--precision ", "fastest", {"fp8", "nvfp4"}}}) {
    const double chosen = output(option + best);
    for (const std::string& other : others)
      EXPECT_GE(chosen, 0.99 * output(option + other)) << option << other;
  }
  EXPECT_FALSE(contains(
      joined(plans_of("llama-3.1-8b --gpus 1 --isl 1k --osl 100 --spec-tokens best")["best"]["argv"]),
      "--spec-tokens"));
}

TEST(Plan, SearchesRoutingWhereSessionsSharePrefixes) {
  if (kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const std::string question =
      "qwen3-32b --workload agent --sessions 200 --ttft 1s --tpot 30ms --engine vllm --precision fp8 "
      "--max-pp 1 ";
  EXPECT_LT(plans_of(question)["best"]["gpus"],
            plans_of(question + "--router least-loaded --cache-tiers hbm")["best"]["gpus"]);
}

TEST(Plan, FallsBackOnEveryPrecisionThatIsFastest) {
  const nlohmann::json plans = plans_of(
      "deepseek-r1 --precision fastest --system hgx-h100 --gpus 7 --isl 1k --osl 100 --engine vllm "
      "--request-rate 0.2/s");
  EXPECT_EQ(plans["untried"]["precision"], "nvfp4");
}

TEST(Plan, NeitherAShortRunNorSkippedRowsMakeAYes) {
  EXPECT_TRUE(
      exits(3, "plan llama-3.1-8b --isl 1k --osl 100 --gpus 1 --request-rate 500/s --requests 20 --ttft 2s",
            "overloaded"));
  const ScratchFolder folder;
  const std::string trace = folder.write("day.csv", "time_s,isl,osl\n0,100,10\n1,8000,0\n2,8000,0\n");
  EXPECT_TRUE(exits(3, "plan llama-3.1-8b --trace " + trace, "2 of the trace's 3 rows are skipped"));
}

TEST(Plan, ClientsTooFewForTheRateAreANo) {
  EXPECT_TRUE(
      exits(3, "plan llama-3.1-8b --isl 1k --osl 1k --request-rate 500/s --concurrency 100", "never sent"));
}

TEST(Plan, OpensWithTheAnswerAndKeepsTheAssumptionsForDetails) {
  const std::string question = "plan llama-3.1-8b --gpus 1 --isl 1k --osl 100 --tpot 10ms";
  const std::string report = racktwin(question).out;
  EXPECT_LT(report.find("1 rack, 1 GPU: "), report.find("1 worker of 1 GPU"));
  EXPECT_LT(report.find("1 worker of 1 GPU"), report.find("Limited by"));
  EXPECT_FALSE(contains(report, "extrapolated"));
  EXPECT_TRUE(contains(racktwin(question + " --details").out, "extrapolated"));
}

}  // namespace
}  // namespace racktwin::testing
