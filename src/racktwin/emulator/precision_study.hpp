#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/emulator/scoring.hpp"
#include "racktwin/model/recipe.hpp"

namespace racktwin::emulator {

struct Trial {
  std::string name;
  Variant variant;
  Score score;
};

// Of the matrices that can be quantised, scales included.
double bits_per_weight(const Model& model);

// What lower precisions do to one model on one text. Its first three arguments must outlive it.
class PrecisionStudy {
 public:
  using Progress = std::function<void(std::string_view task, double done)>;

  PrecisionStudy(const Model& model, const Conventions& conventions, const WeightSource& source,
                 Windows windows, Progress progress = {})
      : model_(model),
        conventions_(conventions),
        source_(source),
        scorer_(model, conventions, source, std::move(windows)),
        progress_(std::move(progress)) {}

  // Fills in the scores, and puts the FP32 model's trial first.
  std::vector<Trial> score(std::vector<Trial> trials);

  // Each format as `--precision` gives it. Without a cache format, each has its default one, and two more
  // trials lower only the cache.
  std::vector<Trial> try_formats(std::optional<Format> cache_format);

  // For each block, the KL divergence when it alone is in NVFP4, over the text's first `tokens`.
  std::vector<double> sensitivities(int tokens) const;

  // The fewest bits found within `max_kl`, with the score of a run of the recipe as its file gives it.
  // `formats` come from try_formats. Throws Infeasible if BF16 weights miss the target.
  std::pair<PrecisionRecipe, Trial> find_recipe(double max_kl, const std::vector<Trial>& formats,
                                                const std::vector<double>& sensitivities);

 private:
  Scorer::Progress reporter(std::string task) const;
  Score run(std::string task, const Variant& variant);
  Trial search_mixtures(double max_kl, const Trial& widest, const std::vector<Trial>& formats,
                        const std::vector<double>& sensitivities);

  const Model& model_;
  const Conventions& conventions_;
  const WeightSource& source_;
  Scorer scorer_;
  Progress progress_;
};

}  // namespace racktwin::emulator
