#include "racktwin/model/tower.hpp"

#include <filesystem>
#include <map>

#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/config_tower.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tower_file.hpp"
#include "support/support.hpp"

#include <nlohmann/json.hpp>

namespace racktwin {
namespace {

Model model_seeing(const std::string& vision, int hidden = 4096) {
  const testing::ScratchFolder folder;
  return load_model(
      folder.write("mine.toml", fmt::format("base = 'llama-3.1-8b'\nhidden = {}\n{}", hidden, vision)));
}

Tower named_tower(const std::string& name, int hidden = 4096) {
  return *model_seeing(fmt::format("vision = '{}'", name), hidden).vision;
}

Model with_tower_of(const std::string& config, const std::string& folder = "", int hidden = 4096) {
  Model model{.hidden = hidden};
  read_tower(parse_json(config, "config.json"), folder, model);
  return model;
}

int tokens_of(const std::string& tower, int width, int height) {
  return image_size(named_tower(tower).processor, width, height).tokens;
}

TEST(Tower, NamedTowersAreThoseOfTheRealConfigs) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::map<std::string, std::string> configs = {
      {"qwen3_5", "models/Qwen--Qwen3.5-397B-A17B"},
      {"qwen3_vl", "models/Qwen--Qwen3-VL-235B-A22B-Instruct"},
      {"gemma-4-26b", "models/google--gemma-4-26B-A4B"},
      {"kimi_k25", "models/moonshotai--Kimi-K2.5"},
      {"kimi_k3", "models-next/moonshotai--Kimi-K3"},
      {"minimax_m3_vl", "models-next/nvidia--MiniMax-M3-NVFP4"},
      {"glm5_next", "models-next/zai-org--GLM-5.3-Flash"},
      {"deepseek_v41", "models-next/deepseek-ai--DeepSeek-V4.1-Flash"},
      {"muse_glimmer", "models-next/meta-models--Muse-Glimmer-30B"},
      {"gemma-3-27b", "models-next/gemma3"},
      {"qwen2_vl", "models-next/qwen2_vl_7b"},
      {"qwen2_5_vl", "models-next/qwen2.5_vl_7b"},
      {"phi3_v", "models-next/phi3_v"}};
  for (const auto& [name, folder] : configs) {
    const Json config = read_json_file(testing::shared_path(folder + "/config.json"));
    const int hidden = config.value("text_config", config).at("hidden_size");
    const Model model = with_tower_of(config.dump(), "", hidden);
    ASSERT_TRUE(model.vision) << name;
    EXPECT_TRUE(*model.vision == named_tower(name, hidden)) << name;
  }
}

TEST(Tower, EveryRealConfigsTowerIsUnderstood) {
  SKIP_WITHOUT_SHARED_DATA();
  int towers = 0;
  for (const char* set : {"models", "models-next"}) {
    for (const auto& folder : std::filesystem::directory_iterator(testing::shared_path(set))) {
      const Model model = with_tower_of(read_text_file(folder.path() / "config.json"), folder.path());
      EXPECT_EQ(join(model.assumptions, "; "), "") << folder;
      if (!model.vision) continue;
      ++towers;
      const std::string& refusal = model.vision->processor.image.refusal;
      EXPECT_EQ(refusal.empty(), folder.path().filename() != "llama3_2_11b_vision") << folder << refusal;
    }
  }
  EXPECT_GE(towers, 34);
}

// transformers builds neither. The matrices are listed from their makers' code.
TEST(Tower, TowersOfTheMakersOwnCodeHaveTheirMatrices) {
  const double deepseek = 588 * 1024 + 32.0 * (4 * 1024 * 1024 + 3 * 1024 * 2816) + (9216 + 5120) * 5120;
  EXPECT_NEAR(parameters(named_tower("deepseek_v41", 5120)) / deepseek, 1, 1e-3);
  const double kimi =
      (588 + 64 * 64) * 1024 + 27.0 * (4 * 1024 * 1536 + 2 * 1024 * 4096) + 4096 * (4096 + 7168);
  EXPECT_NEAR(parameters(named_tower("kimi_k3", 7168)) / kimi, 1, 1e-3);
}

TEST(Tower, WindowedLayersAreChunked) {
  std::vector<int> full;
  for (const Block& block : named_tower("qwen2_5_vl").blocks) {
    const auto* attention = std::get_if<Attention>(&block.shape);
    if (attention == nullptr) continue;
    EXPECT_FALSE(attention->causal);
    if (!attention->chunked) full.push_back(block.layer);
    EXPECT_EQ(attention->window, attention->chunked ? 8 * 8 : 0);  // 112 pixels, in patches of 14
  }
  EXPECT_EQ(full, (std::vector{7, 15, 23, 31}));
}

TEST(Tower, OneThatIsNotUnderstoodIsLeftOutByCause) {
  const std::map<std::string, std::string> causes = {
      {R"({"model_type": "new_vl", "vision_config": {}})", "'new_vl' is not known"},
      {R"({"model_type": "llava", "vision_config": {"model_type": "dinov2"}})", "dinov2"},
      {R"({"model_type": "llava", "vision_config": 3})", "not an object"},
      {R"({"model_type": "kimi_k25", "vision_config": {"mm_projector_type": "mlp"}})", "mm_projector_type"},
      {R"({"model_type": "qwen3_vl", "vision_config": {"depth": 1e9}})", "vision.depth"},
      {R"({"model_type": "qwen3_vl", "vision_config": {"patch_size": [14, 16]}})", "vision.patch_size"},
      {R"({"model_type": "qwen3_vl", "vision_config": {"num_heads": 0}})", "vision.num_heads"}};
  for (const auto& [config, cause] : causes) {
    const Model model = with_tower_of(config);
    ASSERT_TRUE(lacks_its_tower(model)) << config;
    EXPECT_TRUE(testing::contains(model.assumptions[0], cause));
  }
  const Model text_only = with_tower_of(R"({"model_type": "gemma4", "vision_config": null})");
  EXPECT_FALSE(text_only.vision || lacks_its_tower(text_only));
}

TEST(Tower, AProcessorThatIsNotFollowedRefusesImagesAndKeepsTheTower) {
  const testing::ScratchFolder folder;
  folder.write("preprocessor_config.json", R"({"do_pan_and_scan": true})");
  const std::map<std::string, std::string> causes = {
      {"gemma3", "do_pan_and_scan"}, {"mllama", "cross-attention"}, {"idefics3", "is not known"}};
  for (const auto& [type, cause] : causes) {
    const Model model =
        with_tower_of(fmt::format(R"({{"model_type": "{}", "vision_config": {{}}}})", type), folder.path());
    ASSERT_TRUE(model.vision) << type;
    const ImageProcessor& processor = model.vision->processor;
    EXPECT_TRUE(testing::refuses([&] { image_size(processor, 640, 480); }, cause));
    EXPECT_TRUE(testing::refuses([&] { clip_size(processor, 640, 480, Seconds(3), PerSecond(1)); }, cause));
  }
}

TEST(TowerFile, TheManualsExampleLoads) {
  const std::string page = read_text_file(testing::source_path("docs/images.md"));
  const std::size_t start = page.find("[vision]\nhidden");
  const Tower tower = *model_seeing(page.substr(start, page.find("```", start) - start)).vision;
  EXPECT_EQ(tower.blocks.size(), 2 * 24U);
  EXPECT_EQ(tower.projector, (std::vector<Projection>{{4096, 8192}, {8192, 4096}}));
  // 1024x768 is 32 by 24 cells of 32 pixels.
  EXPECT_EQ(image_size(tower.processor, 1024, 768).tokens, 32 * 24 + 2);
}

TEST(TowerFile, AModelFileNamesChangesOrDropsATower) {
  EXPECT_EQ(named_tower("qwen3_vl", 2048).projector.back().outputs, 2048);
  const Tower changed = *model_seeing("[vision]\nbase = 'qwen3_vl'\nlayers = 2\nimages.most = 65536").vision;
  EXPECT_EQ(changed.blocks.size(), 4U);
  EXPECT_EQ(image_size(changed.processor, 1024, 1024).tokens, 64);

  const testing::ScratchFolder folder;
  folder.write("eye.toml", "base = 'llava-1.5'\nside = 224");
  EXPECT_EQ(load_model(folder.write("seeing.toml", "base = 'qwen3-8b'\nvision = 'eye.toml'"))
                .vision->processor.image.tile_tokens,
            16 * 16);
  EXPECT_FALSE(load_model(folder.write("blind.toml", "base = 'seeing.toml'\nvision = false")).vision);
}

TEST(TowerFile, BadTablesAreRefusedByKey) {
  const std::map<std::string, std::string> causes = {{"hiden = 3", "did you mean hidden"},
                                                     {"images.rule = 'circle'", "rule"},
                                                     {"images.mots = 3", "did you mean most"},
                                                     {"layers = -1", "layers"},
                                                     {"hidden = '1 / 0'", "hidden"},
                                                     {"hidden = 'width * (2'", "hidden"},
                                                     {"hidden = 'hidden + hidden'", "leads back to itself"},
                                                     {"hidden = 'wide'", "'wide' is no key"},
                                                     {"kv_heads = 5", "does not divide"},
                                                     {"projector = []", "projector"}};
  for (const auto& [line, cause] : causes)
    EXPECT_TRUE(testing::refuses([&] { model_seeing("[vision]\nbase = 'qwen3_vl'\n" + line); }, cause));
  EXPECT_TRUE(testing::refuses([] { named_tower("gemma3"); }, "unknown tower"));
}

TEST(TowerFile, NoBuiltInFileHasAKeyThatIsNotRead) {
  const Json sources = parse_json(R"({
    "vision": {"hidden_size": 1024, "num_hidden_layers": 2, "num_attention_heads": 16,
               "mm_embed_dim": 1024, "mm_posemb_size": 64},
    "config": {"image_grid_pinpoints": [[224, 448]]}})",
                                  "sources");
  for (const std::string& name : builtin_names("towers")) {
    Settings file = open_settings("towers", "tower", name);
    if (!file.has("model_types")) continue;
    read_tower_file(file, sources, 4096);
    EXPECT_NO_THROW(file.reject_unknown_keys()) << name;
  }
}

// tests/oracles holds the rules against transformers. These three are not there.
TEST(ImageTokens, RulesOfTheMakersOwnCodeGiveTheirWorkedCounts) {
  // 4 x 4 tiles and a thumbnail of 12 x 12, a token after each of 48 + 12 rows, and one between them.
  EXPECT_EQ(tokens_of("phi3_v", 336, 336), 17 * 144 + 60 + 1);
  // 3 tiles across and 2 down, of 14 x 14.
  EXPECT_EQ(tokens_of("deepseek_vl_v2", 1152, 768), 28 * (42 + 1) + 14 * 15 + 1);
  // 74 x 55 patches, in 25 x 19 cells.
  EXPECT_EQ(tokens_of("deepseek_v41", 1024, 768), 19 * (25 + 1) + 2);
  // The largest square that keeps within 1,024.
  EXPECT_EQ(tokens_of("deepseek_v41", 4000, 4000), 31 * (31 + 1) + 2);
}

TEST(ImageTokens, FramesAreSeparateImagesWithoutAVideoProcessor) {
  const VisualSize clip = clip_size(named_tower("llava-1.5").processor, 640, 480, Seconds(10), PerSecond(2));
  EXPECT_EQ(clip.tokens, 20 * 576);
  EXPECT_EQ(clip.patches, 20 * 577);
  EXPECT_EQ(clip.pieces, 20);
}

TEST(ImageTokens, ExtremeSizesGiveACountOrARefusal) {
  for (const std::string& name : tower_names()) {
    const ImageProcessor processor = named_tower(name).processor;
    for (const int width : {1, 13, 1000, kLongestImageSide}) {
      for (const int height : {1, 29, kLongestImageSide}) {
        try {
          for (const VisualSize size : {image_size(processor, width, height),
                                        clip_size(processor, width, height, Seconds(0.01), PerSecond(1))}) {
            EXPECT_GT(std::min({size.tokens, size.patches, size.pieces}), 0) << name << width << height;
          }
        } catch (const InputError& error) {
          EXPECT_TRUE(testing::contains(error.what(), "times as long as wide")) << name;
        }
      }
    }
  }
  const ImageProcessor llava = named_tower("llava-1.5").processor;
  const auto clip = [&](double length, double rate) {
    return [=] { clip_size(llava, 640, 480, Seconds(length), PerSecond(rate)); };
  };
  EXPECT_TRUE(testing::refuses([&] { image_size(llava, 0, 480); }, "0x480"));
  EXPECT_TRUE(testing::refuses(clip(1e6, 1), "shorter clip"));
  EXPECT_TRUE(testing::refuses(clip(1e7, 1000), "shorter clip"));
  EXPECT_TRUE(testing::refuses(clip(NAN, 1), "cannot last"));
  EXPECT_TRUE(testing::refuses(clip(1, 0), "frames a second"));
}

}  // namespace
}  // namespace racktwin
