#pragma once

#include <array>

#include "racktwin/core/random.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin::testing {

// Between them they have all six kinds of block, windows, indexers, latent experts and tied embeddings.
inline constexpr std::array kVariedModels = {
    "llama-3.1-8b",    "deepseek-r1",      "gpt-oss-20b", "qwen3-0.6b",      "deepseek-v4-flash",
    "qwen3.5-35b-a3b", "nemotron-3-super", "glm-5.2",     "gemma-4-26b-a4b", "llama-4-maverick"};

template <typename Choices>
auto pick(Random& random, const Choices& choices) {
  return choices[random.between(0, static_cast<int>(std::size(choices)) - 1)];
}

inline Layout random_layout(Random& random, const Model& model, int most_gpus) {
  while (true) {
    Layout layout{.tp = pick(random, std::array{1, 1, 2, 4, 8}),
                  .dp = pick(random, std::array{1, 1, 2, 3, 9}),
                  .cp = pick(random, std::array{1, 1, 1, 2, 3}),
                  .pp = pick(random, std::array{1, 1, 2, 5})};
    layout.ep = pick(random, std::array{1, layout.tp, layout.dp, layout.stage_ranks(), layout.stage_ranks()});
    if (layout.gpus() <= most_gpus && layout_obstacle(model, layout).empty()) return layout;
  }
}

}  // namespace racktwin::testing
