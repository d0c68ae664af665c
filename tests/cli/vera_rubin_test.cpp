// A system that is known only by its specifications, asked about as a user would.
#include "cli/shell.hpp"

namespace racktwin::testing {
namespace {

constexpr const char* kOnRubin = " --system vera-rubin-nvl72";
constexpr const char* kSmallLoad = " --isl 1000:1024 --osl 16 --concurrency 2";

// As NVIDIA's data sheet has them. Its 3,600 PFLOP/s of FP4 is sparse.
TEST(VeraRubin, AddsUpToThePublishedRack) {
  const nlohmann::json rack = answer("system vera-rubin-nvl72");
  EXPECT_NEAR(rack["dense_flop_per_s"]["fp4"], 2520e15, 1e15);
  EXPECT_NEAR(rack["dense_flop_per_s"]["fp8"], 1260e15, 1e15);
  EXPECT_NEAR(rack["hbm_bytes_per_s"], 1400e12, 50e12);
  EXPECT_NEAR(rack["nvlink_bytes_per_s"], 216e12, 0.5e12);
  EXPECT_NEAR(rack["cpu_memory_bytes"], 54e12, 0.5e12);
  EXPECT_NEAR(rack["max_power_kw"], 227, 0.5);
}

TEST(VeraRubin, EveryAnswerSaysThatItIsUnvalidated) {
  const ScratchFolder folder;
  const std::string serving =
      folder.write("serving.csv", "model,workers,isl,osl,concurrency\nllama-3.1-8b,tp1,64,4,1\n");
  const std::string messages = folder.write("messages.csv", "op,gpus,bytes\nall_reduce,8,1024\n");
  for (const std::string& question : std::vector<std::string>{
           "system", "site", "cost", "collective all_reduce", "availability --workers 2xtp4 --years 10",
           std::string("estimate llama-3.1-8b --workers tp1") + kSmallLoad,
           std::string("plan llama-3.1-8b --gpus 1") + kSmallLoad,
           "train llama-3.1-8b --gpus 8 --global-batch 64 --seq-len 4096", "estimate --table " + serving,
           "collective --table " + messages}) {
    const Outcome report = racktwin(question + kOnRubin);
    EXPECT_TRUE(contains(report.out + report.err, "unvalidated")) << question;
    const nlohmann::json result = answer(question + kOnRubin);
    const nlohmann::json& marked = question.starts_with("plan") ? result["results"][0]["best"] : result;
    EXPECT_TRUE(contains(marked["assumptions"][0].dump(), "unvalidated: vera-rubin-nvl72")) << question;
    EXPECT_FALSE(contains(answer(question + " --system gb300-nvl72").dump(), "unvalidated")) << question;
  }
}

TEST(VeraRubin, ClaimsNoRunAndPassesThatOn) {
  const ScratchFolder folder;
  const std::string question = std::string("estimate llama-3.1-70b --workers tp4") + kSmallLoad;
  EXPECT_EQ(answer(question + " --system gb300-nvl72")["starts"], true);
  for (const std::string& system :
       {std::string("vera-rubin-nvl72"), folder.write("mine.toml", "base = \"vera-rubin-nvl72\"")}) {
    const nlohmann::json result = answer(fmt::format("{} --system {}", question, system));
    EXPECT_EQ(result["evidence"], "untried");
    EXPECT_EQ(result["starts"], nullptr);
    EXPECT_EQ(result["extrapolated"], true);
  }
}

TEST(VeraRubin, ItsFloorsAreNoLowerThanGb300s) {
  const auto tpot_on = [](const char* system) -> double {
    return answer(fmt::format("estimate qwen3-0.6b --workers tp1 --system {}{}", system,
                              kSmallLoad))["tpot_ms"]["mean"];
  };
  // A tiny model is nearly all floors, whereas HBM is 2.4 times as fast.
  EXPECT_GT(tpot_on("vera-rubin-nvl72"), 0.8 * tpot_on("gb300-nvl72"));
  EXPECT_LE(tpot_on("vera-rubin-nvl72"), tpot_on("gb300-nvl72"));
}

}  // namespace
}  // namespace racktwin::testing
