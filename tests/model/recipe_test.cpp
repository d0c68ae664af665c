#include "racktwin/model/recipe.hpp"

#include "racktwin/core/random.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/precision.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

Model mixed(const std::string& toml) {
  static const Model model = load_model("qwen3-0.6b");
  return with_recipe(model, parse_recipe(toml, "mix.toml"));
}

TEST(PrecisionRecipe, ALaterRuleWinsAndTheRestIsBf16) {
  const Model model = mixed(R"(
    format = 1
    kv_cache_dtype = "fp8"
    [[weights]]
    precision = "nvfp4"
    part = "dense"
    [[weights]]
    precision = "fp8-weight-only"
    part = "down"
    layers = "0-1, 27"
    [[weights]]
    precision = "mxfp8"
    layers = [5]
  )");
  EXPECT_EQ(model.cache_format, Format::fp8);
  EXPECT_EQ(model.blocks[0].formats[Role::query].format, Format::bf16);
  EXPECT_EQ(model.blocks[3].formats[Role::up].format, Format::nvfp4);
  EXPECT_EQ(model.blocks[3].formats[Role::down], (WeightFormat{Format::fp8, true}));
  EXPECT_EQ(model.blocks[5].formats[Role::down].format, Format::nvfp4);
  EXPECT_EQ(model.blocks[10].formats[Role::query].format, Format::mxfp8);
  EXPECT_EQ(model.blocks[55].formats[Role::down].format, Format::fp8);
}

TEST(PrecisionRecipe, AnyMixtureSurvivesItsFile) {
  Random random(0, "mixtures");
  Model wanted = with_precision(load_model("deepseek-v3"), Format::bf16);
  wanted.name = "a \"quoted\" é name";
  wanted.blocks.resize(12);
  for (Block& block : wanted.blocks) {
    const bool is_uniform = random.uniform() < 0.6;
    int choice = random.between(0, 3);
    for (const Role role : quantisable_roles(block.shape)) {
      if (!is_uniform) choice = random.between(0, 3);
      block.formats[role] = parse_weight_format(std::array{"nvfp4", "fp8", "bf16", "int4"}[choice]);
    }
  }
  const PrecisionRecipe recipe = recipe_of(wanted, Format::nvfp4);
  EXPECT_EQ(parse_recipe(to_toml(recipe), "mix.toml"), recipe);
  EXPECT_EQ(with_recipe(wanted, recipe).blocks, wanted.blocks);
}

TEST(PrecisionRecipe, RefusesWhatItCannotApply) {
  const std::string rule = "[[weights]]\nprecision = \"fp8\"\n";
  for (const auto& each : std::vector<std::pair<std::string, std::string>>{
           {"", "no [[weights]]"},
           {"format = 2\n" + rule, "newer racktwin"},
           {"model_layers = 30\n" + rule, "of 30 layers"},
           {"kv_cache_dtype = \"int4\"\n" + rule, "no cache format"},
           {rule + "layers = \"28\"", "no layer 28"},
           {rule + "layers = \"5-2\"", "mix.toml:3"},
           {rule + "layers = \"-1\"", "no run of layers"},
           {rule + "layers = []", "names no layer"},
           {rule + "part = \"atention\"", "attention"},
           {rule + "part = \"experts\"", "the part experts"},
           {rule + "layer = 3", "layer"}}) {
    EXPECT_TRUE(testing::refuses([&] { mixed(each.first); }, each.second)) << each.first;
  }
}

}  // namespace
}  // namespace racktwin
