#include "racktwin/serving/cache/prefix_cache.hpp"

#include <algorithm>

namespace racktwin {

void PrefixCache::Queue::push(Block& block) {
  block.older = newest;
  block.newer = nullptr;
  (newest != nullptr ? newest->newer : oldest) = &block;
  newest = &block;
  bytes += block.bytes;
}

void PrefixCache::Queue::remove(Block& block) {
  (block.older != nullptr ? block.older->newer : oldest) = block.newer;
  (block.newer != nullptr ? block.newer->older : newest) = block.older;
  bytes -= block.bytes;
}

const PrefixCache::Block* PrefixCache::find(Key key) const {
  const auto found = blocks_.find(key);
  return found == blocks_.end() ? nullptr : &found->second;
}

// A block never outlives its predecessor in a tier, so each tier holds a leading run and bisection finds its
// end.
PrefixCache::Match PrefixCache::match(std::span<const Key> keys) const {
  if (keys.empty() || find(keys.front()) == nullptr) return {};
  const auto end = std::ranges::partition_point(keys, [&](Key key) { return find(key) != nullptr; });
  const auto in_hbm = [&](Key key) {
    const Block* block = find(key);
    return block != nullptr && !block->on_host;
  };
  const auto hbm_end = host_.oldest == nullptr ? end : std::partition_point(keys.begin(), end, in_hbm);
  return {static_cast<int>(hbm_end - keys.begin()), static_cast<int>(end - keys.begin())};
}

std::int64_t PrefixCache::pinned_among(std::span<const Key> keys) const {
  std::int64_t bytes = 0;
  for (const Key key : keys) {
    const Block* block = find(key);
    if (block == nullptr || block->pins == 0) break;
    bytes += block->bytes;
  }
  return bytes;
}

void PrefixCache::pin(Key key, std::int64_t bytes) {
  const auto [entry, is_new] = blocks_.try_emplace(key, Block{.key = key, .bytes = bytes});
  Block& block = entry->second;
  if (block.pins++ > 0) return;
  if (!is_new) (block.on_host ? host_ : idle_).remove(block);
  block.on_host = false;
  block.bytes = bytes;
  pinned_ += bytes;
}

void PrefixCache::unpin(std::span<const Key> keys) {
  for (std::size_t at = keys.size(); at-- > 0;) {
    Block& block = blocks_.at(keys[at]);
    if (--block.pins > 0) continue;
    pinned_ -= block.bytes;
    idle_.push(block);
  }
}

std::int64_t PrefixCache::shrink_idle_to(std::int64_t room) {
  std::int64_t written = 0;
  while (idle_.bytes > room && idle_.oldest != nullptr) {
    Block& block = *idle_.oldest;
    idle_.remove(block);
    block.on_host = true;
    host_.push(block);
    if (block.bytes <= host_capacity_) written += block.bytes;
    while (host_.bytes > host_capacity_) {
      const Key dropped = host_.oldest->key;
      host_.remove(*host_.oldest);
      blocks_.erase(dropped);
    }
  }
  return written;
}

}  // namespace racktwin
