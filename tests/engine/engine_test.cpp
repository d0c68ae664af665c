#include "racktwin/engine/engine.hpp"

#include "racktwin/io/files.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(Engine, PlacesAVersionInItsEra) {
  for (const auto& [name, era] : std::vector<std::pair<std::string, std::string>>{
           {"sglang", ""},
           {"sglang@0.5.1.post1", "early"},
           {"sglang@v0.5.8", "middle"},
           {"sglang@0.5.10", "late"},
           {"sglang@0.5.15", ""},
           {"sglang@nightly-dev-cu13-20260528-0abe6a85", "late"},
           {"trtllm@of-20250730", "early"},
           {"sglang@sglang-0.5.9-rocm720-mi35x-mori-0227-2", "middle"},
           {"sglang@0.5.12.post1-rocm720-mi35x-20260529", "late"},
           {"sglang@nightly-dev-20260216-d3bae71e", "middle"},
           {"trtllm@1.1.0rc2", "middle"},
           {"trtllm@dynamo-0.5.1-rc0", "middle"},
           {"trtllm@dynamo-0.8.1", "late"},
           {"vllm@0.2", "early"},
           {"vllm@9.0", ""}}) {
    const Engine engine = load_engine(name);
    EXPECT_EQ(engine.era, era) << name;
    EXPECT_EQ(engine.version_note, "") << name;
  }
}

TEST(Engine, SaysThatAnUnplacedVersionTakesTheNewestTiming) {
  for (const char* name : {"vllm@main", "vllm@dev-7"}) {
    const Engine engine = load_engine(name);
    EXPECT_EQ(engine.timing.eager_launch_us, load_engine("vllm").timing.eager_launch_us);
    EXPECT_TRUE(testing::contains(engine.version_note, "newest"));
  }
  EXPECT_EQ(load_engine("vllm@deepseekv4").era, "preview");
  EXPECT_TRUE(testing::contains(load_engine("vllm@99999999999999999999999").version_note, "no release"));
  EXPECT_TRUE(testing::refuses([] { load_engine("vlm@0.12"); }, "vllm"));
}

TEST(Engine, AFactorMultipliesTheOddsOnce) {
  const testing::ScratchFolder folder;
  Engine engine = load_engine(folder.write(
      "own@site.toml",
      "base = \"vllm\"\n[timing]\nbranch_overlap = 0.5\n[factors.hopper]\nbranch_overlap = 3\n"));
  EXPECT_EQ(engine.timing.branch_overlap, 0.5);
  engine.settle_on("hopper");
  engine.settle_on("hopper");
  EXPECT_DOUBLE_EQ(engine.timing.branch_overlap, 0.75);
}

TEST(Engine, AStoredProfileHasOneRatioForAttention) {
  const Engine engine = load_engine(testing::source_path("tests/compatibility/kept/engine.toml"));
  EXPECT_EQ(engine.timing.attention_ratio, 1.022);
  EXPECT_EQ(engine.timing.prefill_attention_ratio, 1);
  EXPECT_EQ(engine.timing.decode_attention_ratio, 1);
}

TEST(Engine, AProfileThatWasFittedWholeGainsNoTermsFromItsBase) {
  const testing::ScratchFolder folder;
  const std::string kept = read_text_file(testing::source_path("tests/compatibility/kept/engine.toml"));
  const std::size_t timing = kept.find("[timing]");
  const std::string whole = "base = \"sglang\"\n" + kept.substr(timing, kept.find("[factors") - timing);
  const EngineTiming stored = load_engine(folder.write("whole.toml", whole)).timing;
  EXPECT_EQ(stored.host_prefill_ms, 5.997);
  EXPECT_EQ(stored.host_prefill_token_us, 0);
  EXPECT_EQ(stored.crowded_poll_steps, 0);

  const auto over = [&](const char* base) {
    return load_engine(
               folder.write(
                   "part.toml",
                   fmt::format("base = \"{}\"\n[timing]\nrequest_ms = 9\neager_mixer_us = 7\n", base)))
        .timing;
  };
  EXPECT_EQ(over("whole.toml").eager_mixer_us, 7);
  EXPECT_EQ(over("whole.toml").indexer_gap_us, 0);
  EXPECT_GT(over("sglang").indexer_gap_us, 0);
}

TEST(Engine, NoFactorPassesABound) {
  for (const double factor : {1e-6, 1e6}) {
    const EngineTiming timing =
        with_factors(load_engine("trtllm").timing, TimingFactors(kEngineCoefficients.size(), factor));
    for (const auto& each : kEngineCoefficients) {
      EXPECT_GE(timing.*each.member, each.least) << each.key;
      EXPECT_LE(timing.*each.member, each.most) << each.key;
    }
  }
}

}  // namespace
}  // namespace racktwin
