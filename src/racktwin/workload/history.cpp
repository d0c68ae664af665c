#include "racktwin/workload/history.hpp"

#include <algorithm>

#include "racktwin/core/random.hpp"

namespace racktwin {

void History::describe(Arrival& next, int reused) {
  reused = std::min(reused, next.input);
  if (ends_.empty() && reused > 0) {
    blocks_ = {kSharedPrefix};
    ends_ = {reused};
  }
  // What follows an edit is another text, and so another block.
  const bool branches = ends_.empty() || blocks_.back() == kSharedPrefix || reused < ends_.back();
  while (!ends_.empty() && (ends_.size() > 1 ? ends_[ends_.size() - 2] : 0) >= reused) {
    blocks_.pop_back();
    ends_.pop_back();
  }
  if (!ends_.empty()) ends_.back() = branches ? std::min(ends_.back(), reused) : next.input;
  if (branches && (ends_.empty() || ends_.back() < next.input)) {
    key_ = Random::mix(key_ + 1);
    blocks_.push_back(key_);
    ends_.push_back(next.input);
  }
  next.blocks = blocks_;
  next.block_ends = ends_;
  next.reused = reused;
}

}  // namespace racktwin
