#include "racktwin/io/files.hpp"
#include "racktwin/model/layer_pattern.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

Model load_text(const std::string& text) {
  const testing::ScratchFolder folder;
  return load_model(folder.write("mine.toml", text));
}

TEST(LayerPattern, RepeatsAndNests) {
  using Layers = std::vector<std::vector<std::string>>;
  EXPECT_EQ(parse_layer_pattern("a, 2 x (2x b + c,\n d),"),
            (Layers{{"a"}, {"b", "c"}, {"b", "c"}, {"d"}, {"b", "c"}, {"b", "c"}, {"d"}}));
  for (const char* text :
       {"", "a b", "a +", "(a", "a)", "3 a", "((((((((((a))))))))))", "a+a+a+a+a+a+a+a+a"}) {
    EXPECT_TRUE(refuses([&] { parse_layer_pattern(text); }, "expected")) << text;
  }
  EXPECT_TRUE(refuses([] { parse_layer_pattern("2000 x (2000 x a)"); }, "over 2048 layers"));
  EXPECT_THROW(parse_layer_pattern("0 x a"), std::runtime_error);
}

TEST(TomlModel, TheManualsExampleLoads) {
  const std::string page = read_text_file(testing::source_path("docs/models.md"));
  const std::size_t start = page.find("format = 1");
  const Model model = load_text(page.substr(start, page.find("```", start) - start));
  EXPECT_EQ(model.name, "mine");
  EXPECT_EQ(model.layers(), 48);
  EXPECT_EQ(main_format(model), Format::nvfp4);
  EXPECT_EQ(model.blocks[0].formats[Role::query].format, Format::fp8);
  EXPECT_EQ(cache_bytes(model, 10'000, Format::fp8).value(), 2 * 8 * 128 * (12 * 10'000 + 36 * 4096));
}

TEST(TomlModel, ChangesOneKeyOfABase) {
  const Model model = load_text("base = 'gpt-moe-1.8t'\nname = 'wide'\n[blocks.attention]\nkv_heads = 120");
  EXPECT_EQ(model.name, "wide");
  EXPECT_EQ(cache_bytes(model, 1, Format::bf16).value(), 120 * 2 * 15'360 * 2);
}

TEST(TomlModel, RefusesByFileLineAndKey) {
  for (const auto& [lines, named] : std::vector<std::pair<const char*, const char*>>{
           {"hiden = 4", "mine.toml:2: unknown key 'hiden'; did you mean hidden?"},
           {"hidden = 0", "mine.toml:2: hidden"},
           {"format = 2", "newer"},
           {"family = 'unheard_of'", "family"},
           {"layers = '3 x atention'", "did you mean attention?"},
           {"blocks.attention.kv_heads = 7", "kv_heads: 7 does not divide"},
           {"blocks.attention.chunked = true", "window"},
           {"blocks.other.width = 7", "unknown kind 'other'"},
           {"formats.weights = 'fp3'", "weights"},
           {"formats.atention = 'fp8'", "unknown key"},
           {"recipe.kept = ['norms']", "unknown part"},
       }) {
    const std::string text = std::string("base = 'qwen3-8b'\n") + lines;
    EXPECT_TRUE(refuses([&] { load_text(text); }, named)) << text;
  }
}

TEST(Precision, CountsBlockScalesAndLeavesTheRestWide) {
  const Model model = load_text(R"(
    hidden = 10000
    vocabulary = 100
    max_context = 1
    layers = "dense"
    blocks.dense = { width = 50000, gated = false })");
  const double wide = 2 * (2 * 100 * 10'000 + 2 * 10'000);
  EXPECT_EQ(weight_bytes(with_precision(model, Format::nvfp4)).value(), 562.5e6 + wide);
  EXPECT_EQ(weight_bytes(with_precision(model, Format::mxfp4)).value(), 531.25e6 + wide);
  EXPECT_EQ(weight_bytes(with_precision(model, Format::fp8)).value(), 1e9 + wide);
}

TEST(Precision, WideFormatsCoverEveryWeight) {
  const Model model = load_model("deepseek-v4-flash");
  EXPECT_EQ(weight_bytes(with_precision(model, Format::bf16)).value(), 2.0 * parameters(model));
  EXPECT_EQ(weight_bytes(with_precision(model, Format::fp32)).value(), 4.0 * parameters(model));
  EXPECT_EQ(default_cache_format(model), Format::fp8);
  EXPECT_EQ(default_cache_format(with_precision(model, Format::fp32)), Format::bf16);
}

TEST(Precision, EitherFp8IsLeftAsItIs) {
  const Model model = load_text("base = 'qwen3-8b'\nformats = { weights = 'fp8', attention = 'bf16' }");
  EXPECT_TRUE(with_precision(model, Format::fp8).blocks == model.blocks);
  EXPECT_EQ(main_format(with_precision(load_model("qwen3-8b"), Format::fp8)), Format::fp8_block);
}

TEST(Precision, OnlyTheLastChangeIsStated) {
  const Model model = with_precision(with_precision(load_model("glm-5"), Format::fp8), Format::nvfp4);
  ASSERT_EQ(model.assumptions.size(), 1U);
  EXPECT_TRUE(testing::contains(model.assumptions[0], "nvfp4, with attention, indexer, draft in bf16"));
}

}  // namespace
}  // namespace racktwin
