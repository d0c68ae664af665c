// The search gives each block NVFP4, FP8 or BF16. Small errors add, so the KL divergence of a mixture is near
// the sum of its blocks' sensitivities. That only orders the upgrades, by KL removed for each byte added;
// real runs then find how many of them the target needs.
#include "racktwin/emulator/precision_study.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/precision.hpp"

namespace racktwin::emulator {
namespace {

// The search ends once it expects to save no more than this share of the bits.
constexpr double kBitsTolerance = 0.01;
// An FP8 cache is chosen if it takes no more than this share of the target.
constexpr double kCacheShare = 0.25;

template <typename Count>
double sum_over_matrices(const Block& block, int hidden, Count count) {
  double sum = 0;
  for (const TensorShape& tensor : tensors_of(block.shape, hidden)) {
    if (!group_of(block.shape, tensor.role).empty())
      sum += static_cast<double>(tensor.elements()) * count(tensor.role);
  }
  return sum;
}

double weights_in(const Block& block, int hidden) {
  return sum_over_matrices(block, hidden, [](Role) { return 1; });
}

const Trial* find_trial(const std::vector<Trial>& trials, std::string_view name) {
  const auto found = std::ranges::find(trials, name, &Trial::name);
  return found == trials.end() ? nullptr : &*found;
}

// Mixtures in a row, from all NVFP4 to all BF16, each one upgrade wider than the one before.
class Ladder {
 public:
  // FP8 in a block costs `fp8_share` of what NVFP4 does.
  Ladder(const Model& model, Format fp8, const std::vector<double>& sensitivities, double fp8_share)
      : widest_(model), formats_{Format::nvfp4, fp8, Format::bf16} {
    for (std::size_t block = 0; block < sensitivities.size(); ++block) {
      for (const int from : {0, 1}) {
        const Bytes added = bytes_per_element(formats_[from + 1]) - bytes_per_element(formats_[from]);
        const double gain = std::max(sensitivities[block], 1e-12) * (from == 0 ? 1 - fp8_share : fp8_share);
        upgrades_.push_back(
            {block, gain, gain / (added.value() * weights_in(model.blocks[block], model.hidden))});
      }
    }
    std::ranges::stable_sort(upgrades_, std::greater(), &Upgrade::gain_per_byte);
  }

  int top() const { return static_cast<int>(upgrades_.size()); }

  // The sensitivity that is left at a rung.
  double left(int rung) const {
    return std::accumulate(upgrades_.begin() + rung, upgrades_.end(), 0.0,
                           [](double sum, const Upgrade& upgrade) { return sum + upgrade.gain; });
  }

  Model at(int rung) const {
    std::vector<int> levels(widest_.blocks.size());
    for (int index = 0; index < rung; ++index) ++levels[upgrades_[index].block];
    Model model = widest_;
    for (std::size_t block = 0; block < levels.size(); ++block)
      set_format(model.blocks[block], "weights", {formats_[levels[block]]});
    return model;
  }

 private:
  struct Upgrade {
    std::size_t block = 0;
    double gain = 0;
    double gain_per_byte = 0;
  };

  Model widest_;
  std::array<Format, 3> formats_;
  std::vector<Upgrade> upgrades_;
};

struct Rung {
  int index = 0;
  double kl = 0;
};

// The first rung past where the line through both ends meets the target.
int rung_to_try(const Ladder& ladder, Rung failing, Rung passing, double max_kl) {
  const double share = (max_kl - passing.kl) / std::max(failing.kl - passing.kl, 1e-12);
  const double allowed =
      std::lerp(ladder.left(passing.index), ladder.left(std::max(failing.index, 0)), share);
  int guess = failing.index + 1;
  while (guess < passing.index && ladder.left(guess) > allowed) ++guess;
  return guess;
}

}  // namespace

double bits_per_weight(const Model& model) {
  double bits = 0;
  double weights = 0;
  for (const Block& block : model.blocks) {
    weights += weights_in(block, model.hidden);
    bits += sum_over_matrices(block, model.hidden, [&](Role role) {
      return 8 * bytes_per_element(block.formats[role].format).value();
    });
  }
  return bits / weights;
}

Scorer::Progress PrecisionStudy::reporter(std::string task) const {
  if (!progress_) return {};
  return std::bind_front(progress_, std::move(task));
}

Score PrecisionStudy::run(std::string task, const Variant& variant) {
  return scorer_.score({&variant, 1}, reporter(std::move(task))).back();
}

std::vector<Trial> PrecisionStudy::score(std::vector<Trial> trials) {
  std::vector<Variant> variants(trials.size());
  std::ranges::transform(trials, variants.begin(), &Trial::variant);
  const std::vector<Score> scores = scorer_.score(variants, reporter("Scoring"));
  trials.insert(trials.begin(), {"fp32", scorer_.reference()});
  for (std::size_t index = 0; index < trials.size(); ++index) trials[index].score = scores[index];
  return trials;
}

std::vector<Trial> PrecisionStudy::try_formats(std::optional<Format> cache_format) {
  std::vector<Trial> trials;
  const auto add = [&](std::string name, Format format, std::optional<Format> cache) {
    Model model = with_precision(model_, format);
    const Format chosen = cache.value_or(default_cache_format(model));
    trials.push_back({std::move(name), variant_of(std::move(model), chosen)});
  };
  add("bf16", Format::bf16, cache_format);
  if (!cache_format) {
    add("kv_fp8", Format::bf16, Format::fp8);
    add("kv_nvfp4", Format::bf16, Format::nvfp4);
  }
  for (const Format format : {Format::fp8, Format::mxfp8, Format::nvfp4, Format::mxfp4, Format::int4}) {
    add(std::string(name_of(format)), format, cache_format);
  }
  return score(std::move(trials));
}

std::vector<double> PrecisionStudy::sensitivities(int tokens) const {
  const Windows& windows = scorer_.windows();
  Windows sample;
  for (std::size_t left = tokens; left > 1 && sample.size() < windows.size(); left -= sample.back().size()) {
    const std::vector<int>& window = windows[sample.size()];
    sample.emplace_back(window.begin(), window.begin() + std::min(left, window.size()));
  }
  Scorer scorer(model_, conventions_, source_, std::move(sample));
  std::vector<Variant> variants(model_.blocks.size(), scorer.reference());
  for (std::size_t block = 0; block < variants.size(); ++block)
    set_format(variants[block].model.blocks[block], "weights", {Format::nvfp4});
  const std::vector<Score> scores = scorer.score(variants, reporter("Trying each block"));
  std::vector<double> kls(variants.size());
  std::transform(scores.begin() + 1, scores.end(), kls.begin(), [](const Score& score) { return score.kl; });
  return kls;
}

// False position, by the Illinois rule: an end that stays twice running counts for half.
Trial PrecisionStudy::search_mixtures(double max_kl, const Trial& widest, const std::vector<Trial>& formats,
                                      const std::vector<double>& sensitivities) {
  const Trial& fp8 = *find_trial(formats, "fp8");
  const double fp4_kl = find_trial(formats, "nvfp4")->score.kl;
  const Trial* cache_alone = find_trial(formats, "kv_fp8");
  const double floor = (cache_alone != nullptr ? *cache_alone : widest).score.kl;
  const double fp8_share = std::clamp((fp8.score.kl - floor) / std::max(fp4_kl - floor, 1e-12), 0.01, 0.5);
  const Ladder ladder(widest.variant.model, main_format(fp8.variant.model), sensitivities, fp8_share);
  const auto bits = [](const Trial& trial) { return bits_per_weight(trial.variant.model); };

  Trial best = widest;
  for (const Trial& uniform : formats) {
    if (uniform.score.kl <= max_kl && bits(uniform) < bits(best)) best = uniform;
  }
  Rung failing{-1, fp4_kl};
  Rung passing{ladder.top(), widest.score.kl};
  std::optional<bool> passed;
  for (int round = 1;; ++round) {
    const int rung = rung_to_try(ladder, failing, passing, max_kl);
    Trial trial{.variant = {ladder.at(rung), widest.variant.options}};
    if (bits(trial) >= (1 - kBitsTolerance) * bits(best)) return best;
    trial.score = run(fmt::format("Searching, round {}", round), trial.variant);
    const bool passes = trial.score.kl <= max_kl;
    (passes ? passing : failing) = {rung, trial.score.kl};
    Rung& other = passes ? failing : passing;
    if (std::exchange(passed, passes) == passes) other.kl = std::midpoint(other.kl, max_kl);
    if (passes) best = std::move(trial);
  }
}

std::pair<PrecisionRecipe, Trial> PrecisionStudy::find_recipe(double max_kl,
                                                              const std::vector<Trial>& formats,
                                                              const std::vector<double>& sensitivities) {
  const Trial* widest = find_trial(formats, "kv_fp8");
  if (widest == nullptr || widest->score.kl > kCacheShare * max_kl) widest = find_trial(formats, "bf16");
  if (widest->score.kl > max_kl) {
    throw Infeasible(
        "no recipe reaches a KL divergence of {:.3g}: BF16 weights with a {} cache give {:.3g}; raise "
        "--max-kl",
        max_kl, name_of(widest->variant.options.cache), widest->score.kl);
  }
  const auto [name, best, score] = search_mixtures(max_kl, *widest, formats, sensitivities);
  PrecisionRecipe recipe = parse_recipe(to_toml(recipe_of(best.model, best.options.cache)), "the recipe");
  Trial written{"recipe", variant_of(with_recipe(model_, recipe), *recipe.cache_format), score};
  // A checkpoint's own mixture may hold formats that a recipe cannot name.
  if (written.variant.model.blocks != best.model.blocks ||
      written.variant.model.formats != best.model.formats)
    written.score = run("Confirming the recipe", written.variant);
  if (written.score.kl > max_kl)
    throw std::logic_error("the recipe as written misses the target that it met");
  return {std::move(recipe), std::move(written)};
}

}  // namespace racktwin::emulator
