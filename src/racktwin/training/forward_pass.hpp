#pragma once

#include <vector>

#include "racktwin/sharding/program.hpp"
#include "racktwin/training/question.hpp"

namespace racktwin::training {

struct ForwardSegment {
  enum class Kind { embedding, block, head };

  Kind kind = Kind::block;
  std::vector<Op> ops;
};

// The ops of lower(), as one tensor rank runs them in training. Without the context, expert and pipeline
// splits, which change no op's kind.
struct ForwardPass {
  std::vector<ForwardSegment> segments;
  // What a pipeline is cut between: the embedding, each layer, and the head with any MTP layer. Each lists
  // its segments.
  std::vector<std::vector<int>> units;
};

// The one place where training departs from lowering. The residual stream is split along the sequence, so
// whatever every tensor rank would repeat has Rows::share; the logits stay split; and tokens always travel to
// their experts.
ForwardPass forward_pass(const Task& task, int tp);

}  // namespace racktwin::training
