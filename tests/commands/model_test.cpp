#include "racktwin/commands/model.hpp"

#include "racktwin/io/json.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

Json answer(const ModelRequest& request) {
  return Json::parse(json_document(to_json(describe_model(request))));
}

TEST(ModelCommand, GivesThePublishedSizesOfLlama) {
  const Json result = answer({.model = {"meta-llama/Llama-3.1-70B"}, .context = 1000});
  EXPECT_EQ(result["schema"], 1);
  EXPECT_EQ(result["parameters"], 70'553'706'496);
  EXPECT_EQ(result["active_parameters"], 70'553'706'496);
  EXPECT_EQ(result["weight_bytes"], 2 * 70'553'706'496);
  EXPECT_EQ(result["cache_bytes"], 1000 * 80 * 2 * 8 * 128 * 2);
}

TEST(ModelCommand, CacheFollowsTheWeightsUnlessItIsGiven) {
  EXPECT_EQ(answer({.model = {"deepseek-r1"}, .context = 1})["cache_bytes"], 61 * 576);
  EXPECT_EQ(answer({.model = {"deepseek-r1", "bf16"}, .context = 1})["cache_bytes"], 61 * 576 * 2);
  EXPECT_EQ(answer({.model = {"deepseek-r1", "", Format::bf16}, .context = 1})["cache_bytes"], 61 * 576 * 2);
}

TEST(ModelCommand, TheSystemDecidesWhatIsFastest) {
  EXPECT_EQ(answer({.model = {"deepseek-r1", "fastest"}})["precision"], "nvfp4");
  EXPECT_EQ(answer({.model = {"deepseek-r1", "fastest"}, .system = "hgx-h100"})["precision"], "fp8_block");
}

TEST(ModelCommand, SaysWhenTheContextIsPastTheLimit) {
  EXPECT_EQ(answer({.model = {"qwen3-32b"}})["context_tokens"], 40'960);
  const Json result = answer({.model = {"qwen3-32b"}, .context = 1'000'000});
  EXPECT_TRUE(testing::contains(result["assumptions"].dump(), "limit of 40,960"));
}

TEST(ModelCommand, CountsATowerAndItsImages) {
  EXPECT_EQ(answer({.model = {"qwen3-32b"}})["vision_parameters"], 0);
  const testing::ScratchFolder folder;
  const std::string seeing = folder.write("seeing.toml", "base = 'llama-3.1-8b'\nvision = 'llava-1.5'");
  const Json result = answer({.model = {seeing}, .media = {.images = 3}});
  // CLIP ViT-L/14 at 336 pixels, and LLaVA's two matrices with their biases.
  EXPECT_EQ(result["vision_parameters"], 303'507'456 + 20'979'712);
  EXPECT_EQ(result["parameters"], answer({.model = {"llama-3.1-8b"}})["parameters"]);
  EXPECT_EQ(result["image_tokens"], 3 * 576);
  const std::string unread = folder.write(
      "unread.toml", "base = 'llama-3.1-8b'\nassumptions = ['the vision tower is not modelled']");
  EXPECT_TRUE(answer({.model = {unread}})["vision_parameters"].is_null());
}

TEST(ModelCommand, PartsAddUpToTheTotals) {
  for (const std::string& name : catalog_names()) {
    const ModelResult result = describe_model({.model = {name, "nvfp4"}});
    ModelPart sum;
    std::int64_t vision_parameters = 0;
    for (const ModelPart& part : result.parts) {
      if (part.vision) vision_parameters += part.parameters;
      if (part.draft || part.vision) continue;
      sum.parameters += part.parameters;
      sum.weights += part.weights;
      sum.cache += part.cache;
    }
    EXPECT_EQ(sum.parameters, result.parameters) << name;
    EXPECT_EQ(vision_parameters, result.vision_parameters.value_or(0)) << name;
    EXPECT_NEAR(sum.weights / result.weights, 1, 1e-12) << name;
    EXPECT_NEAR(sum.cache / result.cache, 1, 1e-12) << name;
  }
}

}  // namespace
}  // namespace racktwin
