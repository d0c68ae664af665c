#include "racktwin/planner/layouts.hpp"

#include <algorithm>

#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

constexpr int kStageRanks[] = {1,  2,  3,  4,  5,  6,  8,  10, 12, 16, 18,  20,  24,
                               28, 32, 36, 40, 48, 56, 64, 68, 72, 96, 128, 144, 256};
constexpr int kWidestTp = 16;
constexpr int kWidestSlicedStage = 8;  // that measured runs have
constexpr int kWidestPipelinedStage = 16;

int expert_count(const Model& model) {
  int most = 0;
  for (const Block& block : model.blocks) {
    if (const auto* experts = std::get_if<Experts>(&block.shape)) most = std::max(most, experts->count);
  }
  return most;
}

std::vector<Layout> one_stage(int ranks, int experts, bool splits_context) {
  std::vector<Layout> layouts;
  const bool spreads = ranks > 1 && ranks <= experts;
  if (ranks <= kWidestTp) layouts.push_back({.tp = ranks});
  if (spreads && ranks <= 4 * kWidestTp) layouts.push_back({.tp = ranks, .ep = ranks});
  if (spreads) layouts.push_back({.dp = ranks, .ep = ranks});
  for (const int tp : {1, 2, 4, 8}) {
    if (ranks % tp != 0 || ranks == tp) continue;
    if (spreads && tp > 1) layouts.push_back({.tp = tp, .dp = ranks / tp, .ep = ranks});
    if (splits_context && ranks % 2 == 0)
      layouts.push_back({.tp = tp, .cp = ranks / tp, .ep = spreads ? ranks : 1});
  }
  return layouts;
}

// Attention by tensor or by data, over experts that are split both ways.
void add_sliced_experts(int ranks, int experts, std::vector<Layout>& layouts) {
  for (int slices = 2; slices <= std::min(ranks, kWidestTp); slices *= 2) {
    if (ranks % slices != 0 || ranks / slices > experts) continue;
    layouts.push_back({.dp = ranks, .ep = ranks / slices});
    if (ranks <= kWidestTp && slices < ranks) layouts.push_back({.tp = ranks, .ep = ranks / slices});
  }
}

}  // namespace

std::vector<Layout> candidate_layouts(const Service& service, int most_gpus, int longest_input,
                                      const LayoutScope& scope) {
  const int experts = expert_count(service.model);

  std::vector<Layout> layouts;
  for (const int ranks : kStageRanks) {
    for (Layout layout :
         one_stage(ranks, experts, scope.takes_untried && longest_input >= kShortestSplitContext)) {
      const bool pipelines = ranks <= kWidestPipelinedStage && (ranks & (ranks - 1)) == 0;
      for (const int pp : {1, 2, 3, 4, 6, 8, 16}) {
        layout.pp = pp;
        if (layout.gpus() <= most_gpus && pp <= std::min(scope.most_stages, service.model.layers()) &&
            (pp == 1 || pipelines))
          layouts.push_back(layout);
      }
    }
    if (ranks <= most_gpus && (scope.takes_untried || ranks <= kWidestSlicedStage))
      add_sliced_experts(ranks, experts, layouts);
  }
  std::erase_if(layouts,
                [&](const Layout& layout) { return !layout_obstacle(service.model, layout).empty(); });
  return layouts;
}

}  // namespace racktwin
