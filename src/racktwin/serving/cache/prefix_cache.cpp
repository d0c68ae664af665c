#include "racktwin/serving/cache/prefix_cache.hpp"

#include <algorithm>
#include <array>
#include <boost/intrusive/unordered_set.hpp>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "racktwin/workload/history.hpp"

namespace racktwin {

namespace {

constexpr int kLargestPage = 512;

// The last block that a longer prompt can have too.
int tail_of(const Arrival& prompt) {
  const int blocks = static_cast<int>(prompt.blocks.size());
  return (prompt.block_ends.empty() ? std::min(blocks, prompt.input / prompt.block_tokens) : blocks) - 1;
}

}  // namespace

// Places are counted in tokens from the prompt's start.
struct PrefixCache::Block
    : boost::intrusive::unordered_set_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  std::uint64_t key = 0;
  int begin = 0;
  int end = 0;
  int pinned_end = 0;
  int state_at = 0;  // 0 where none is saved
  // Those of the turns before, the latest first. They are soon the oldest in the cache, and are not charged
  // for.
  std::array<int, 4> earlier_states{};
  int pins = 0;
  int home = 0;
  Block* older = nullptr;
  Block* newer = nullptr;
};

// Most blocks are added and dropped without ever being found, so neither allocates.
class PrefixCache::Table {
 public:
  Block* find(std::uint64_t key) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &*found;
  }

  Block& add(std::uint64_t key, int begin) {
    if (spare_.empty()) spare_.push_back(&blocks_.emplace_back());
    Block& block = *spare_.back();
    spare_.pop_back();
    block = {{}, key, begin, begin, begin};
    if (2 * index_.size() >= buckets_.size()) {
      std::vector<Index::bucket_type> more(4 * buckets_.size());
      index_.rehash({more.data(), more.size()});
      buckets_ = std::move(more);
    }
    index_.insert(block);
    return block;
  }

  void drop(Block& block) {
    index_.erase(index_.iterator_to(block));
    spare_.push_back(&block);
  }

 private:
  struct KeyOf {
    using type = std::uint64_t;
    type operator()(const Block& block) const { return block.key; }
  };
  using Index = boost::intrusive::unordered_set<Block, boost::intrusive::key_of_value<KeyOf>,
                                                boost::intrusive::power_2_buckets<true>>;

  std::deque<Block> blocks_;
  std::vector<Block*> spare_;
  std::vector<Index::bucket_type> buckets_ = std::vector<Index::bucket_type>(64);
  Index index_{{buckets_.data(), buckets_.size()}};
};

PrefixCache::PrefixCache() = default;
PrefixCache::PrefixCache(PrefixCache&&) noexcept = default;
PrefixCache::~PrefixCache() = default;

void PrefixCache::set_sizes(Sizes sizes, std::int64_t capacity) {
  sizes_ = sizes;
  capacity_ = capacity;
}

PrefixCache::Block* PrefixCache::find(std::uint64_t key) const {
  return blocks_ ? blocks_->find(key) : nullptr;
}

std::int64_t PrefixCache::bytes_of(const Block& block) const {
  return sizes_.token * (block.end - block.begin) + (block.state_at > 0 ? sizes_.state : 0);
}

void PrefixCache::make_idle(Block& block) {
  block.older = newest_;
  block.newer = nullptr;
  (newest_ != nullptr ? newest_->newer : oldest_) = &block;
  newest_ = &block;
  idle_ += bytes_of(block);
}

void PrefixCache::make_busy(Block& block) {
  (block.older != nullptr ? block.older->newer : oldest_) = block.newer;
  (block.newer != nullptr ? block.newer->older : newest_) = block.older;
  idle_ -= bytes_of(block);
}

// A block never outlives its predecessor, so those that are held are a leading run, and bisection finds its
// end.
PrefixCache::Match PrefixCache::match(const Arrival& prompt) const {
  const std::span keys(prompt.blocks.data(), prompt.blocks.size());
  if (keys.empty() || !holds(keys.front())) return {};
  const auto end =
      std::ranges::partition_point(keys.subspan(1), [&](std::uint64_t key) { return holds(key); });
  for (int blocks = static_cast<int>(end - keys.begin()); blocks > 0; --blocks) {
    const Block* block = find(keys[blocks - 1]);
    const int own_end = prompt.tokens_in(blocks);
    // Ids do not cover an answer, which lies behind the block; and a block that grows is new at its end.
    const int wanted = prompt.block_ends.empty() ? std::max(own_end, prompt.reused.value_or(0))
                                                 : std::min(own_end, prompt.reused.value_or(own_end));
    if (block == nullptr) continue;
    int tokens = std::min({block->end, wanted, prompt.input});
    if (sizes_.state > 0 && (block->state_at == 0 || block->state_at > wanted)) {
      const auto* earlier =
          std::ranges::find_if(block->earlier_states, [&](int place) { return place <= tokens; });
      if (earlier == block->earlier_states.end() || *earlier == 0) continue;
      tokens = *earlier;
    }
    return {tokens, blocks - (tokens < own_end ? 1 : 0), block->home};
  }
  return {};
}

std::int64_t PrefixCache::pinned_among(const Arrival& prompt) const {
  int tokens = 0;
  for (int at = 0; at < std::ssize(prompt.blocks) && tokens == prompt.tokens_in(at); ++at) {
    const Block* block = find(prompt.blocks[at]);
    if (block == nullptr || block->pins == 0) break;
    tokens = std::min(block->pinned_end, prompt.tokens_in(at + 1));
  }
  return sizes_.token * tokens;
}

std::int64_t PrefixCache::pin(const Arrival& prompt, Pinned& pinned, int tokens) {
  if (!blocks_) blocks_ = std::make_unique<Table>();
  const int before = pinned.tokens;
  Block* known = nullptr;  // the block before, if an earlier request added it
  for (int at = std::max(0, pinned.blocks - 1);
       at < std::ssize(prompt.blocks) && prompt.tokens_in(at) < tokens; ++at) {
    const int begin = prompt.tokens_in(at);
    const int own_end = prompt.tokens_in(at + 1);
    Block* const found = find(prompt.blocks[at]);
    const bool is_new = found == nullptr;
    Block& block = is_new ? blocks_->add(prompt.blocks[at], begin) : *found;
    if (at == pinned.blocks && block.pins++ == 0 && !is_new) make_busy(block);
    if (is_new && known != nullptr && known->state_at == 0) known->state_at = begin;
    known = is_new ? nullptr : &block;
    pinned = {at + 1, std::min(tokens, own_end)};
    // An answer that lay behind this block is now in the ones that follow, and what an edit cut off is dead.
    const bool is_edited = prompt.session && block.key != History::kSharedPrefix && own_end < prompt.input;
    if (prompt.block_ends.empty() ? prompt.reused > own_end : is_edited)
      block.end = std::min(block.end, own_end);
    if (block.state_at > block.end) block.state_at = 0;
    block.end = std::max(block.end, pinned.tokens);
    pinned_ += sizes_.token * std::max(0, pinned.tokens - block.pinned_end);
    block.pinned_end = std::max(block.pinned_end, pinned.tokens);
  }
  return sizes_.token * (pinned.tokens - before);
}

void PrefixCache::unpin(const Arrival& prompt, Pinned pinned, int answer) {
  const int tail = pinned.blocks > 0 ? tail_of(prompt) : 0;
  for (int at = pinned.blocks; at-- > 0;) {
    Block& block = *find(prompt.blocks[at]);
    if (at == tail && pinned.tokens >= prompt.tokens_in(at + 1)) {
      if (const int earlier = std::exchange(block.state_at, prompt.tokens_in(at + 1));
          earlier > 0 && earlier < block.state_at) {
        std::shift_right(block.earlier_states.begin(), block.earlier_states.end(), 1);
        block.earlier_states.front() = earlier;
      }
      // Ids may stop at the last whole block.
      if (prompt.reused && (prompt.block_ends.empty() || pinned.tokens == prompt.input))
        block.end = std::max(block.end, prompt.input + answer);
    }
    if (--block.pins > 0) continue;
    pinned_ -= sizes_.token * (block.pinned_end - block.begin);
    block.pinned_end = block.begin;
    make_idle(block);
  }
}

std::int64_t PrefixCache::keep(const Arrival& prompt, int answer, int home) {
  const std::int64_t before = idle_;
  Pinned pinned;
  pin(prompt, pinned, prompt.input);
  unpin(prompt, pinned, answer);
  // They are now the newest.
  for (Block* block = newest_; block != nullptr && pinned.blocks-- > 0; block = block->older)
    block->home = home;
  const std::int64_t added = std::max<std::int64_t>(0, idle_ - before);
  shrink_idle_to(capacity_ - pinned_);
  return added;
}

void PrefixCache::shrink_idle_to(std::int64_t room) {
  while (idle_ > room && oldest_ != nullptr) {
    Block& block = *oldest_;
    const std::int64_t excess = (idle_ - room + sizes_.token - 1) / sizes_.token;
    // A long block loses its end, unless its state would go with that.
    if (sizes_.state == 0 && block.end - block.begin > kLargestPage + excess) {
      block.end -= static_cast<int>(excess);
      idle_ -= sizes_.token * excess;
      return;
    }
    make_busy(block);
    blocks_->drop(block);
  }
}

void PrefixCache::forget(int first, int end) {
  for (Block* next = oldest_; next != nullptr;) {
    Block& block = *std::exchange(next, next->newer);
    if (block.home < first || block.home >= end) continue;
    make_busy(block);
    blocks_->drop(block);
  }
}

}  // namespace racktwin
