#include "cli/shell.hpp"

namespace racktwin::testing {
namespace {

std::string estimate_of(const std::string& deployment) {
  return "estimate --isl 1024 --osl 128 --concurrency 4 --json " + deployment;
}

// Each as the engine's source has it; docs/starting.md names the places.
TEST(Starting, ARefusedDeploymentExitsThreeWithItsFiguresAndTheRule) {
  for (const auto& [deployment, rule] : std::vector<std::pair<std::string, std::string>>{
           {"qwen3-235b-a22b --precision fp8 --engine vllm --system hgx-h200 --workers tp8",
            "multiple of 128"},
           {"qwen3-235b-a22b --precision fp8 --engine sglang --system hgx-h200 --workers tp8",
            "multiple of 128"},
           {"llama-3.1-70b --engine vllm --system hgx-h100 --workers tp2 --gpu-memory-utilization 0.9 "
            "--max-model-len 131072",
            "must fit"},
           {"qwen3-8b --engine vllm --workers tp1 --max-model-len 100000", "checkpoint's limit"},
           {"deepseek-r1 --engine vllm --prefill dep8 --decode tp=2,pp=3", "NIXL"},
           {"deepseek-r1 --engine sglang --prefill dep8 --decode dep28", "multiple of 8"},
           {"deepseek-r1 --engine sglang --prefill dep40 --decode dep8", "prefill kernels"},
           {"gpt-oss-120b --engine sglang --workers dep4", "hidden sizes"},
           {"deepseek-r1 --engine sglang --workers dep8 --max-batch-per-worker 4", "each a request"},
           {"llama-3.1-8b --engine sglang --prefill tp=1,pp=3 --decode tp=1,pp=2", "as many stages"},
           {"deepseek-r1 --engine sglang --workers tp=4,pp=2 --spec-tokens 1", "does not speculate"},
           {"qwen3-30b-a3b --engine vllm --workers tp8 --decode-context-parallel-size 4",
            "over the KV heads"},
           {"deepseek-r1 --engine vllm --workers dep8 --decode-context-parallel-size 8", "must divide tp"},
           {"gpt-oss-120b --engine vllm --workers tp16 --decode-context-parallel-size 2", "sliding window"},
           {"deepseek-r1 --engine vllm@0.36.0 --prefill dep8 --decode tp8 --decode-context-parallel-size 4",
            "all the tensor ranks"},
           {"deepseek-r1 --workers tp8 --decode-context-parallel-size 8", "do not divide a cache"},
           {"llama-3.1-70b --engine vllm --prefill tp=2,cp=2 --decode tp4", "only for latent"},
           {"deepseek-r1 --engine sglang --prefill tp=2,cp=4,ep=8 --decode dep8", "attention TP"},
           {"deepseek-v3.2 --engine sglang --prefill cp=16,ep=16 --decode dep8", "at most 8 ranks"},
           {"minimax-m2.5 --workers dep12", "balancer"},
           {"deepseek-r1 --workers tp=2,dp=4,ep=8", "whole stage"}}) {
    EXPECT_TRUE(exits(3, estimate_of(deployment), rule));
    const nlohmann::json result = racktwin(estimate_of(deployment)).json();
    EXPECT_EQ(result["starts"], false) << deployment;
    EXPECT_FALSE(result["cannot_start"][0]["mend"].get<std::string>().empty());
    EXPECT_GT(result["output_tok_s"], 0);
  }
}

TEST(Starting, RulesSpareWhatStartsAndFollowTheVersion) {
  for (const char* deployment :
       {"qwen3-235b-a22b --precision fp8 --engine vllm --system hgx-h200 --workers tep8",
        "qwen3-235b-a22b --precision fp8 --engine vllm@0.36.0 --system hgx-h200 --workers tp8",
        "qwen3-235b-a22b --precision fp8 --engine sglang --system hgx-b200 --workers tp8",
        "deepseek-r1 --engine sglang --prefill tp=4,pp=2 --decode tp8 --spec-tokens 1",
        "deepseek-r1 --engine sglang --prefill dep8 --decode dep56",
        "deepseek-r1 --engine vllm --workers tp8 --decode-context-parallel-size 8",
        "qwen3-30b-a3b --engine vllm --workers tep8 --decode-context-parallel-size 2",
        "deepseek-v3.2 --engine sglang --prefill cp=8,ep=8 --decode dep8",
        "deepseek-r1 --prefill dep8 --decode dep36"})
    EXPECT_EQ(racktwin(estimate_of(deployment)).json()["starts"], true) << deployment;
  const Outcome unknown = racktwin(estimate_of("llama-3.1-8b --engine sglang --workers dp=4"));
  EXPECT_EQ(unknown.status, 0);
  EXPECT_TRUE(unknown.json()["starts"].is_null());
}

TEST(Starting, TheDispatchLimitCountsTheBatchThatIsReached) {
  const std::string question =
      "estimate deepseek-r1 --precision nvfp4 --engine sglang --prefill 8xdep4 --decode dep8 --isl 16 --osl "
      "400 --spec-tokens 3 --requests 4000 --max-batch-per-worker 4000 --json --concurrency ";
  EXPECT_TRUE(exits(3, question + "4000", "1,024 tokens"));
  EXPECT_EQ(racktwin(question + "1000").status, 0);
}

TEST(Starting, WhatDoesNotStartIsNotExported) {
  const ScratchFolder folder;
  EXPECT_TRUE(exits(3,
                    estimate_of("deepseek-r1 --engine sglang --prefill dep8 --decode dep28 --export " +
                                folder.path() + "/out"),
                    "nothing is exported"));
  EXPECT_FALSE(std::filesystem::exists(folder.path() + "/out"));
}

TEST(Evidence, NamesWhatShowsThePools) {
  for (const auto& [deployment, evidence] :
       {std::pair("--prefill 10xdep4 --decode dep32", "measured"),
        std::pair("--prefill 12xtp=1,pp=3 --decode dep32", "untried"),
        std::pair("--prefill dep4 --decode dep36", "untried"),
        std::pair("--engine sglang --prefill tp=1,pp=4 --decode dep32", "recipe")})
    EXPECT_EQ(
        racktwin(estimate_of(std::string("deepseek-r1 --precision nvfp4 ") + deployment)).json()["evidence"],
        evidence)
        << deployment;
}

TEST(Evidence, LoadsThatNoFittedRunHasAreExtrapolated) {
  const auto is_extrapolated = [](const std::string& question) {
    return racktwin(question + " --workers tp1 --json").json()["extrapolated"].get<bool>();
  };
  const std::string estimate = "estimate llama-3.1-8b --isl 1024 --osl 128 ";
  EXPECT_FALSE(is_extrapolated(estimate + "--concurrency 4"));
  EXPECT_TRUE(is_extrapolated(estimate + "--request-rate 4/s"));
  EXPECT_TRUE(is_extrapolated(estimate + "--concurrency 4 --prefix-tokens 512"));
  EXPECT_TRUE(is_extrapolated("replay llama-3.1-8b examples/trace.csv"));
}

}  // namespace
}  // namespace racktwin::testing
