#include "racktwin/emulator/precision_study.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/model/parts.hpp"
#include "support/support.hpp"
#include "tiny_models.hpp"

namespace racktwin::emulator {
namespace {

Windows some_text() {
  Random random(0, "text");
  return {random_ids(random, testing::kSanitized ? 12 : 70), random_ids(random, 5)};
}

std::vector<std::vector<double>> log_probabilities(const Variant& variant, const std::vector<int>& text) {
  Worker worker(load_system("gb200-nvl72"), variant.model, tiny_conventions(), SeededWeights(),
                lower_ranks(variant.model, {}, variant.options));
  const int fed = static_cast<int>(text.size()) - 1;
  std::vector<std::vector<double>> rows;
  for (const auto& logits :
       worker.step(std::vector<Feed>{{worker.open(0, fed), {text.begin(), text.end() - 1}, fed}})) {
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit);
    for (double& logit : rows.emplace_back(logits.begin(), logits.end())) logit -= std::log(sum);
  }
  return rows;
}

TEST(Scoring, StreamingEqualsTheDefinitionsOnAWholeRun) {
  const Model model = tiny_models()[2];
  const Variant exact = variant_of(model, Format::fp32);
  std::vector variants = {variant_of(with_precision(model, Format::nvfp4), Format::fp8), exact};
  variants[1].model.blocks[3].formats[Role::expert_up] = {Format::mxfp4};
  const Windows windows = some_text();
  const Conventions conventions = tiny_conventions();
  const SeededWeights weights;
  Scorer scorer(model, conventions, weights, windows);
  const std::vector<Score> scores = scorer.score(variants);
  EXPECT_EQ(scores[0].kl, 0);
  for (std::size_t index = 0; index < variants.size(); ++index) {
    double kl = 0;
    double surprise = 0;
    double tokens = 0;
    for (const std::vector<int>& text : windows) {
      const auto p = log_probabilities(exact, text);
      const auto q = log_probabilities(variants[index], text);
      for (std::size_t at = 0; at < p.size(); ++at, ++tokens) {
        surprise -= q[at][text[at + 1]];
        for (int id = 0; id < kTinyVocabulary; ++id) kl += std::exp(p[at][id]) * (p[at][id] - q[at][id]);
      }
    }
    EXPECT_GT(kl / tokens, 1e-5);
    EXPECT_NEAR(scores[index + 1].kl, kl / tokens, 1e-6);
    EXPECT_NEAR(scores[index + 1].perplexity, std::exp(surprise / tokens), 1e-3);
    EXPECT_EQ(scorer.score({&variants[index], 1})[1].kl, scores[index + 1].kl) << "from what it kept";
  }
}

// Block 3 adds nothing to the residual stream, so it can take any format.
class OneIdleBlock : public SeededWeights {
 public:
  Tensor read(TensorId id, const TensorShape& shape) const override {
    Tensor tensor = SeededWeights::read(id, shape);
    if (id.block == 3 && id.role == Role::down) std::ranges::fill(tensor.values, 0);
    return tensor;
  }
};

TEST(PrecisionStudy, ABlocksSensitivityIsItsKlAloneAndAnIdleOneHasNone) {
  const Model model = tiny_models()[0];
  const Conventions conventions = tiny_conventions();
  const OneIdleBlock weights;
  const Windows windows = some_text();
  Scorer scorer(model, conventions, weights, windows);
  const std::vector<double> alone = PrecisionStudy(model, conventions, weights, windows).sensitivities(1000);
  EXPECT_EQ(alone[3], 0);
  for (const int block : {0, 1, 2, 4, 5}) {
    Variant variant = variant_of(model, Format::fp32);
    set_format(variant.model.blocks[block], "weights", {Format::nvfp4});
    EXPECT_EQ(alone[block], scorer.score({&variant, 1})[1].kl);
  }
}

TEST(PrecisionStudy, FindsARecipeWithinTheTargetThatSpendsBitsWhereTheyMatter) {
  const Model model = tiny_models()[0];
  const Conventions conventions = tiny_conventions();
  const OneIdleBlock weights;
  const Windows windows = some_text();
  PrecisionStudy study(model, conventions, weights, windows);
  const std::vector<Trial> formats = study.try_formats({});
  const auto kl_of = [&](const char* name) {
    return std::ranges::find(formats, name, &Trial::name)->score.kl;
  };
  EXPECT_LT(kl_of("bf16"), kl_of("fp8"));
  EXPECT_LT(kl_of("fp8"), kl_of("nvfp4"));
  EXPECT_LT(kl_of("kv_fp8"), kl_of("kv_nvfp4"));
  const std::vector<double> sensitivities = study.sensitivities(40);
  EXPECT_EQ(sensitivities[3], 0);
  EXPECT_GT(sensitivities[1], 0);

  const double target = kl_of("fp8") / 2;
  const auto [recipe, run] = study.find_recipe(target, formats, sensitivities);
  EXPECT_LE(run.score.kl, target);
  const Model mixed = with_recipe(model, recipe);
  const Variant written = variant_of(mixed, *recipe.cache_format);
  EXPECT_EQ(run.score.kl, Scorer(model, conventions, weights, windows).score({&written, 1})[1].kl);
  EXPECT_EQ(mixed.blocks[3].formats[Role::up].format, Format::nvfp4);
  EXPECT_GT(bits_per_weight(mixed), 4.5);
  EXPECT_EQ(bits_per_weight(study.find_recipe(100, formats, sensitivities).second.variant.model), 4.25);
  EXPECT_THROW(study.find_recipe(kl_of("bf16") / 2, formats, sensitivities), Infeasible);
}

}  // namespace
}  // namespace racktwin::emulator
