#include <filesystem>
#include <map>

#include "racktwin/core/text.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

Model shared_model(const std::string& folder) {
  return load_model(testing::shared_path("models/" + folder));
}

// The format of `role` in the block of that layer which has it.
std::string format_at(const Model& model, int layer, Role role) {
  for (const Block& block : layer == model.layers() ? model.draft_blocks : model.blocks) {
    for (const TensorShape& tensor : tensors_of(block.shape, model.hidden)) {
      if (block.layer == layer && tensor.role == role) return name_of(block.formats[role]);
    }
  }
  return "absent";
}

TEST(SharedConfigs, EveryFolderLoadsInTheFormatAndSizeThatItsNameGives) {
  SKIP_WITHOUT_SHARED_DATA();
  int loaded = 0;
  for (const auto& folder : std::filesystem::directory_iterator(testing::shared_path("models"))) {
    const std::string name = folder.path().filename();
    SCOPED_TRACE(name);
    const Model model = load_model(folder.path());
    ++loaded;
    EXPECT_EQ(model.name, name);
    if (name.ends_with("-NVFP4")) {
      EXPECT_EQ(main_format(model), Format::nvfp4);
    }
    if (name.find("-FP8") != std::string::npos) {
      EXPECT_EQ(traits(main_format(model)).element_bits, 8);
    }
    // Names round, and count the vision tower.
    for (const std::string_view word : split(name, '-')) {
      if (!word.ends_with('B') || word.find_first_not_of("0123456789.") != word.size() - 1) continue;
      const bool names_active = model.family == "llama4";
      const double billions = (names_active ? active_parameters(model) : parameters(model)) / 1e9;
      EXPECT_NEAR(billions / std::stod(std::string(word)), 1, 0.15);
    }
  }
  EXPECT_GE(loaded, 74);
}

// vllm#57144 gives 510 GB, which holds a draft of 7.3 GB and a tower of 1 GB.
TEST(SharedConfigs, Fp8InNarrowBlocksHasItsPublishedSize) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const std::string& name : {testing::shared_path("models-next/deepseek-ai--DeepSeek-V4.1-Flash"),
                                  std::string("deepseek-v4.1-flash")})
    EXPECT_NEAR(weight_bytes(load_model(name)).value() / 1e9, 510 - 7.3 - 1, 1) << name;
}

TEST(SharedConfigs, TheNewerOnesHaveTheirPublishedSizes) {
  SKIP_WITHOUT_SHARED_DATA();
  // Billions, from model cards and checkpoints' own counts, less their towers and draft layers. Names round.
  struct Published {
    double total;
    double tolerance = 0.005;
  };
  const std::map<std::string, Published> published = {
      {"MiniMax-M3", {428, 0.01}},
      {"Qwen3.8-2.4T-A95B", {2400, 0.02}},
      {"DeepSeek-V4.1-Flash", {552 + 196}},
      {"Muse-Glimmer-30B", {29.6 - 1.8, 0.01}},
      {"Kimi-K3", {2800, 0.02}},
      {"GLM-5.3", {744}},
      {"GLM-5.3-Flash", {320, 0.03}},
      {"chatglm3_6b", {6.24}},
      {"command_r_35b", {35.0}},
      // This copy has 48 layers and 12 KV heads, where the published 132B has 40 and 8.
      {"dbrx_132b",
       {(48 * (2 * 6144.0 * (6144 + 1536) + 16 * 3 * 6144.0 * 10'752) + 2 * 6144.0 * 100'280) / 1e9}},
      {"deepseek_vl2_tiny", {3.37 - 0.43}},
      {"gemma3", {27.43 - 0.42}},
      {"gemma_2_9b", {9.24}},
      {"glm4_9b", {9.40}},
      {"llama3_2_11b_vision", {10.67 - 0.89}},
      {"phi3_v", {3.82}},
      {"phimoe", {41.9}},
      {"qwen2.5_vl_7b", {7.62}},
      {"qwen2_vl_7b", {7.62}},
      {"qwen_7b", {7.72}},
  };
  const std::map<std::string, const char*> refused = {
      {"e5_mistral_7b", "'MistralModel' embeds"},
      {"qwen3_embedding_8b", "by its name"},
      {"skywork_reward_llama", "Classification' embeds, scores"}};
  for (const auto& folder : std::filesystem::directory_iterator(testing::shared_path("models-next"))) {
    std::string name = folder.path().filename();
    SCOPED_TRACE(name);
    if (refused.contains(name)) {
      EXPECT_TRUE(testing::refuses([&] { load_model(folder.path()); }, refused.at(name)));
      continue;
    }
    const Model model = load_model(folder.path());
    if (name.ends_with("-NVFP4") || name.ends_with("-FP8")) {
      EXPECT_EQ(main_format(model), name.ends_with('4') ? Format::nvfp4 : Format::fp8_block);
      name.erase(name.rfind('-'));
    }
    if (name.find("--") != std::string::npos) name.erase(0, name.find("--") + 2);
    EXPECT_NEAR(parameters(model) / 1e9 / published.at(name).total, 1, published.at(name).tolerance);
  }
}

TEST(SharedConfigs, ExclusionsKeepTheirOwnFormat) {
  SKIP_WITHOUT_SHARED_DATA();
  struct Case {
    const char* folder;
    int layer;
    Role role;
    const char* format;
  };
  Model model;
  for (const Case& each : std::vector<Case>{
           {"nvidia--DeepSeek-V3.2-NVFP4", 10, Role::query_up, "bf16"},
           {"nvidia--DeepSeek-V3.2-NVFP4", 10, Role::index_query, "bf16"},
           {"nvidia--DeepSeek-V3.2-NVFP4", 10, Role::attention_output, "nvfp4"},
           {"nvidia--DeepSeek-V3.2-NVFP4", 10, Role::up, "nvfp4"},
           {"nvidia--DeepSeek-V3.2-NVFP4", 10, Role::router, "bf16"},
           {"nvidia--DeepSeek-V3.2-NVFP4", 61, Role::expert_up, "bf16"},
           {"nvidia--DeepSeek-V4-Flash-NVFP4", 5, Role::query_up, "fp8_block"},
           {"nvidia--DeepSeek-V4-Flash-NVFP4", 5, Role::up, "fp8_block"},
           {"nvidia--DeepSeek-V4-Flash-NVFP4", 0, Role::expert_up, "nvfp4"},
           {"nvidia--DeepSeek-V4-Flash-NVFP4", 43, Role::expert_up, "mxfp4"},
           {"sgl-project--DeepSeek-V4-Flash-FP8", 5, Role::expert_up, "fp8_block"},
           {"Qwen--Qwen3-30B-A3B-FP8", 0, Role::expert_gate, "fp8_block"},
           {"nvidia--Llama-3.1-70B-Instruct-FP8", 0, Role::gate, "fp8"},
           {"nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-NVFP4", 2, Role::recurrent_input, "nvfp4"},
           {"nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-NVFP4", 4, Role::recurrent_input, "bf16"},
           {"nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4", 0, Role::recurrent_input, "fp8"},
           {"nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4", 1, Role::expert_up, "nvfp4-weight-only"},
           {"nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4", 5, Role::query, "bf16"},
           {"nvidia--Qwen3.6-27B-NVFP4", 3, Role::attention_gate, "fp8"},
           {"nvidia--Qwen3.6-27B-NVFP4", 0, Role::down, "nvfp4-weight-only"},
           {"nvidia--Qwen3.6-27B-NVFP4", 64, Role::down, "bf16"},
       }) {
    if (model.name != each.folder) model = shared_model(each.folder);
    EXPECT_EQ(format_at(model, each.layer, each.role), each.format) << each.folder << " layer " << each.layer;
  }
  EXPECT_EQ(name_of(model.formats[Role::head]), "nvfp4-weight-only");
  EXPECT_EQ(name_of(model.formats[Role::embedding]), "bf16");
  EXPECT_EQ(model.cache_format, Format::fp8);
}

TEST(SharedConfigs, PrecisionReproducesTheVendorsExports) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const auto& [name, folder] : std::vector<std::pair<std::string, std::string>>{
           {"deepseek-r1", "nvidia--DeepSeek-V3.1-NVFP4"},
           {"deepseek-v3.2", "nvidia--DeepSeek-V3.2-NVFP4"},
           {"deepseek-v4-pro", "nvidia--DeepSeek-V4-Pro-NVFP4"},
           {"glm-5", "nvidia--GLM-5-NVFP4"},
           {"glm-5.1", "nvidia--GLM-5.1-NVFP4"},
           {"glm-5.2", "nvidia--GLM-5.2-NVFP4"},
           {"kimi-k2.5", "nvidia--Kimi-K2.6-NVFP4"},
           {"minimax-m2.5", "nvidia--MiniMax-M2.5-NVFP4"},
           {"qwen3-235b", "nvidia--Qwen3-235B-A22B-NVFP4"},
           {"qwen3.5-397b", "nvidia--Qwen3.5-397B-A17B-NVFP4"},
           {"gemma-4-26b", "nvidia--Gemma-4-26B-A4B-NVFP4"},
           {"glm-5", "zai-org--GLM-5-FP8"},
           {"qwen3-32b", "Qwen--Qwen3-32B-FP8"},
           {"qwen3-235b", "Qwen--Qwen3-235B-A22B-FP8"},
           {"llama-3.3-70b", "nvidia--Llama-3.1-70B-Instruct-FP8"},
       }) {
    const Model made =
        with_precision(load_model(name), folder.ends_with("FP8") ? Format::fp8 : Format::nvfp4);
    EXPECT_TRUE(made.blocks == shared_model(folder).blocks) << folder;
  }
  for (const char* folder :
       {"nvidia--Gemma-4-31B-IT-NVFP4", "moonshotai--Kimi-K2.5", "openai--gpt-oss-20b"}) {
    const Model model = shared_model(folder);
    EXPECT_TRUE(with_precision(with_precision(model, Format::bf16), main_format(model)).blocks ==
                model.blocks)
        << folder;
  }
}

}  // namespace
}  // namespace racktwin
