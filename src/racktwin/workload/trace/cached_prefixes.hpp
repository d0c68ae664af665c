#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "racktwin/workload/arrival.hpp"

namespace racktwin::trace {

// Gives blocks to prompts of which a log says only how many tokens came from a cache. Each is taken to repeat
// the shortest recent prompt that could have supplied them.
class CachedPrefixes {
 public:
  void describe(Arrival& next, int read);

 private:
  struct Prompt {
    BlockKeys blocks;
    BlockEnds ends;
  };

  Prompt repeat(int read, int input);

  std::map<std::pair<int, std::int64_t>, Prompt> by_length_;  // and then the newest first
  std::map<std::int64_t, int> lengths_by_age_;
  std::int64_t age_ = 0;  // falls with each prompt
};

}  // namespace racktwin::trace
