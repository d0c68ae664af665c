#include "racktwin/workload/trace/cached_prefixes.hpp"

#include <algorithm>
#include <iterator>

#include "racktwin/core/random.hpp"

namespace racktwin::trace {
namespace {

// OpenAI caches in steps of this many tokens.
constexpr int kCacheStep = 128;
// These two bound the memory.
constexpr std::size_t kMostRecentPrompts = 16'384;
constexpr std::size_t kMostBranches = 128;

}  // namespace

// A prompt that repeats nearly all of another takes its place, and lengthens its last block.
CachedPrefixes::Prompt CachedPrefixes::repeat(int read, int input) {
  auto source = by_length_.lower_bound({read, age_});
  if (source == by_length_.end()) --source;
  const auto [length, age] = source->first;
  Prompt prompt = source->second;
  const std::size_t kept =
      std::ranges::lower_bound(prompt.ends, std::min(read, length)) - prompt.ends.begin() + 1;
  const bool replaces = kept == prompt.ends.size() && length - read < kCacheStep && input >= length;
  prompt.blocks.resize(kept);
  prompt.ends.resize(kept);
  prompt.ends.back() = replaces || kept == kMostBranches ? input : read;
  if (replaces) {
    by_length_.erase(source);
    lengths_by_age_.erase(age);
  }
  return prompt;
}

void CachedPrefixes::describe(Arrival& next, int read) {
  --age_;
  Prompt prompt = read > 0 && !by_length_.empty() ? repeat(read, next.input) : Prompt();
  if (prompt.ends.empty() || prompt.ends.back() < next.input) {
    prompt.blocks.push_back(Random(age_, "cached prefix").bits());
    prompt.ends.push_back(next.input);
  }
  next.blocks = prompt.blocks;
  next.block_ends = prompt.ends;
  next.reused = read;
  by_length_[{next.input, age_}] = std::move(prompt);
  lengths_by_age_[age_] = next.input;
  if (by_length_.size() <= kMostRecentPrompts) return;
  const auto oldest = std::prev(lengths_by_age_.end());
  by_length_.erase({oldest->second, oldest->first});
  lengths_by_age_.erase(oldest);
}

}  // namespace racktwin::trace
