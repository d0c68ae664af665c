#pragma once

#include <vector>

#include "racktwin/sharding/program.hpp"
#include "racktwin/training/layout.hpp"
#include "racktwin/training/question.hpp"

namespace racktwin::training {

// A task's model in its training formats, with any MTP layer after the head.
class ForwardPass {
 public:
  explicit ForwardPass(const Task& task);

  // All of it as one stage, on the heaviest rank. Every split has the same segments, in the same order.
  Program program(const Split& split) const;
  int segments() const { return segments_; }
  // What a pipeline is cut between: the embedding, each layer, and the head with any MTP layer. Each lists
  // its segments, of which the draft pass's are numbered after the forward pass's.
  const std::vector<std::vector<int>>& units() const { return units_; }

 private:
  Model model_;
  bool with_mtp_;
  int segments_ = 0;
  std::vector<std::vector<int>> units_;
};

}  // namespace racktwin::training
