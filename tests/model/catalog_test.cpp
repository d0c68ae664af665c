#include <algorithm>
#include <map>
#include <set>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

// Worked out apart from this code, without norms. Parameters are in billions; the cache is BF16.
struct Sizes {
  const char* name;
  double total;
  double active;
  double cache_per_token;
  double cache_fixed;
};

TEST(Catalog, SizesMatchIndependentArithmetic) {
  for (const Sizes& expected : std::vector<Sizes>{
           {"llama-3.1-70b", 70.55, 70.55, 327'680, 0},
           {"llama-3.1-405b", 405.85, 405.85, 516'096, 0},
           {"mixtral-8x7b", 46.70, 12.88, 131'072, 0},
           {"qwen3-235b-a22b", 235.09, 22.19, 192'512, 0},
           {"qwen3.5-397b-a17b", 396.35, 17.35, 30'720, 192'061'440},
           {"deepseek-v3", 671.03, 37.55, 70'272, 0},
           {"deepseek-v3.2", 671.88, 38.40, 85'888, 0},
           // With 24 x 4h hyper-connection weights for each block.
           {"deepseek-v4-flash", 284.33, 13.79, 6'880, 5'636'096},
           {"deepseek-v4-pro", 1572.99, 49.77, 9'848, 7'995'392},
           {"kimi-k2.5", 1026.41, 32.86, 70'272, 0},
           {"glm-5", 743.91, 41.78, 109'824, 0},
           {"gpt-oss-120b", 116.79, 5.71, 36'864, 4'718'592},
           {"gpt-oss-20b", 20.91, 4.19, 24'576, 3'145'728},
           {"minimax-m2.5", 228.69, 11.03, 253'952, 0},
           {"nemotron-h-56b", 56.32, 56.32, 40'960, 912'605'184},
           {"nemotron-3-super", 120.67, 12.77, 8'192, 170'229'760},
           {"llama-4-scout", 107.77, 17.17, 49'152, 1'207'959'552},
           {"llama-4-maverick", 400.71, 17.18, 49'152, 1'207'959'552},
           {"gemma-4-26b-a4b", 25.23, 3.82, 20'480, 209'715'200},
       }) {
    SCOPED_TRACE(expected.name);
    const Model model = load_model(expected.name);
    EXPECT_NEAR(parameters(model) / 1e9, expected.total, 0.001 * expected.total);
    EXPECT_NEAR(active_parameters(model) / 1e9, expected.active, 0.002 * expected.active);
    for (const double tokens : {8192.0, 131'072.0}) {
      EXPECT_EQ(cache_bytes(model, tokens, Format::bf16).value(),
                expected.cache_per_token * tokens + expected.cache_fixed);
    }
  }
}

TEST(Catalog, SizesMatchThePublishedOnes) {
  constexpr double kGiB = 1 << 30;
  EXPECT_NEAR(weight_bytes(load_model("gpt-oss-120b")).value() / kGiB, 60.8, 0.15);
  EXPECT_NEAR(cache_bytes(load_model("deepseek-v4-pro"), 1 << 20, Format::bf16).value() / kGiB, 9.62, 0.01);
  EXPECT_NEAR(parameters(load_model("qwen3-4b")) / 1e9, 4.0, 0.05);
  EXPECT_NEAR(parameters(load_model("qwen3-14b")) / 1e9, 14.8, 0.05);
  EXPECT_NEAR(parameters(load_model("llama-2-70b")) / 1e9, 69.0, 0.05);
  const Model guessed = load_model("GPT-MoE-1.8T");
  EXPECT_NEAR(parameters(guessed) / 1e12, 1.8, 0.1);
  EXPECT_TRUE(testing::contains(join(guessed.assumptions, " "), "8 KV heads are a guess"));
}

TEST(Catalog, AvoidsOtherToolsFaults) {
  constexpr double kGiB = 1 << 30;
  // A latent cache is not K plus V; windows and compression bound the cache.
  EXPECT_EQ(cache_bytes(load_model("deepseek-v3"), 1, Format::bf16).value(), 61 * (512 + 64) * 2);
  EXPECT_EQ(cache_bytes(load_model("gpt-oss-120b"), 65'536, Format::fp8).value(), 18 * 1024 * (65'536 + 128));
  EXPECT_NEAR(cache_bytes(load_model("deepseek-v4-flash"), 1 << 20, Format::bf16).value() / kGiB, 6.72,
              0.005);
  const auto has_experts = [](const Block& block) { return std::holds_alternative<Experts>(block.shape); };
  EXPECT_EQ(std::ranges::count_if(load_model("llama-4-scout").blocks, has_experts), 48);
  EXPECT_EQ(std::ranges::count_if(load_model("deepseek-v3").blocks, has_experts), 58);
}

TEST(Catalog, EntriesEqualTheirConfigs) {
  SKIP_WITHOUT_SHARED_DATA();
  std::set<std::string> unchecked;
  for (const std::string& name : catalog_names()) {
    unchecked.insert(name);
    for (std::string id : catalog_aliases(name)) {
      if (id.find('/') == std::string::npos) continue;
      id.replace(id.find('/'), 1, "--");
      // Only the FP8 export of this one is at hand.
      const bool widen = name == "nemotron-3-super";
      if (widen) id.replace(id.find("BF16"), 4, "FP8");
      std::string folder = testing::shared_path("models/" + id);
      if (!is_folder(folder)) folder = testing::shared_path("models-next/" + id);
      if (!is_folder(folder)) continue;
      SCOPED_TRACE(id);
      unchecked.erase(name);
      const Model entry = load_model(name);
      const Model config = widen ? with_precision(load_model(folder), Format::bf16) : load_model(folder);
      const auto scalars = [](const Model& model) {
        return std::tuple(model.family, model.hidden, model.vocabulary, model.max_context,
                          model.tied_embeddings, model.residual_streams, model.cache_format,
                          model.output_norms, model.drafts_at_once);
      };
      EXPECT_EQ(scalars(entry), scalars(config));
      EXPECT_TRUE(entry.formats == config.formats);
      EXPECT_TRUE(entry.blocks == config.blocks);
      EXPECT_TRUE(entry.draft_blocks == config.draft_blocks);
      for (const std::string& line : config.assumptions)
        EXPECT_EQ(std::ranges::count(entry.assumptions, line), 1);
    }
  }
  EXPECT_EQ(unchecked, (std::set<std::string>{"gpt-moe-1.8t", "kimi-k2.7-code", "llama-2-70b",
                                              "llama-3.3-70b", "qwen3-14b", "qwen3-4b"}));
}

TEST(Catalog, EveryAliasFindsItsOwnEntry) {
  for (const std::string& name : catalog_names()) {
    for (const std::string& alias : catalog_aliases(name)) EXPECT_EQ(load_model(alias).name, name);
  }
}

TEST(Catalog, CoversTheMeasuredModels) {
  SKIP_WITHOUT_SHARED_DATA();
  std::set<std::string> aliases;
  for (const std::string& name : catalog_names()) {
    for (const std::string& alias : catalog_aliases(name)) aliases.insert(alias);
  }
  for (const std::string table : {"serving", "training", "energy"}) {
    const std::string text = read_text_file(testing::shared_path("measurements/" + table + ".csv"));
    const auto rows = split(trim(text), '\n');
    const auto header = split(rows[0], ',');
    const auto column = std::ranges::find(header, "model") - header.begin();
    for (std::size_t row = 1; row < rows.size(); ++row) {
      ASSERT_TRUE(aliases.contains(std::string(split(rows[row], ',').at(column)))) << rows[row];
    }
  }
}

TEST(Catalog, ForgivesSpellingAndSuggestsTheNearest) {
  EXPECT_EQ(load_model("Qwen/Qwen3-32b").name, "qwen3-32b");
  EXPECT_EQ(load_model("DeepSeek_R1_0528").name, "deepseek-r1");
  EXPECT_EQ(load_model("llama3.1-405b").name, "llama-3.1-405b");
  EXPECT_TRUE(refuses([] { load_model("deepsek-r1"); }, "did you mean deepseek-r1?"));
  EXPECT_TRUE(refuses([] { load_model(""); }, "unknown model"));
  EXPECT_TRUE(refuses([] { load_model("/no/such/folder"); }, "a path that exists"));
}

}  // namespace
}  // namespace racktwin
