#pragma once

#include <functional>
#include <span>
#include <vector>

#include "racktwin/emulator/worker.hpp"

namespace racktwin::emulator {

struct Decoding {
  int max_tokens = 1;
  int chunk_tokens = 512;  // of one prompt, in one step
  std::vector<int> end_tokens;
  bool keep_logits = false;
  std::function<void(double done)> progress;
};

struct Generation {
  std::vector<int> ids;  // an end token, if one came, is the last
  bool ended = false;
  std::vector<std::vector<float>> logits;  // that chose each id, if kept
};

// Greedy, in one batch. Prompt i, which is not empty, goes to dp lane i % dp. `pixels`, if given, has
// the pictures of each prompt.
std::vector<Generation> generate(Worker& worker, std::span<const std::vector<int>> prompts,
                                 const Decoding& decoding, std::span<const std::vector<float>> pixels = {});

}  // namespace racktwin::emulator
