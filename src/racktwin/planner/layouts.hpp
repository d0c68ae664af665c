#pragma once

#include <vector>

#include "racktwin/planner/question.hpp"

namespace racktwin {

// Below this, splitting a sequence costs more in transfers than it saves.
inline constexpr int kShortestSplitContext = 32'768;

// The layouts that the search tries, of at most `most_gpus`. A larger limit only adds to them.
std::vector<Layout> candidate_layouts(const Service& service, int most_gpus, int longest_input,
                                      const LayoutScope& scope);

}  // namespace racktwin
