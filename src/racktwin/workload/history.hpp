#pragma once

#include <cstdint>

#include "racktwin/core/random.hpp"
#include "racktwin/workload/arrival.hpp"

namespace racktwin {

// Gives one session's prompts their blocks, where no ids are known. A history that only grows is one block.
class History {
 public:
  static constexpr std::uint64_t kSharedPrefix = 0;

  History() = default;
  explicit History(std::uint64_t key) : key_(Random::mix(key)) {}

  // Of the next prompt, `reused` leading tokens are the last prompt and its answer, or a part of them. In a
  // first prompt they are a prefix that all sessions share.
  void describe(Arrival& next, int reused);

 private:
  std::uint64_t key_ = 1;
  BlockKeys blocks_;
  BlockEnds ends_;
};

}  // namespace racktwin
