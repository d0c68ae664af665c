#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>

namespace racktwin {

// One lane's prompt blocks, in HBM and in the CPU memory behind it. A block is pinned while a request uses
// it; idle ones leave least recently used first, a prompt's tail before its head.
class PrefixCache {
 public:
  using Key = std::uint64_t;

  PrefixCache() = default;
  PrefixCache(const PrefixCache&) = delete;

  void set_host_capacity(std::int64_t bytes) { host_capacity_ = bytes; }

  struct Match {
    int in_hbm = 0;    // leading blocks
    int anywhere = 0;  // those, and the ones after them in CPU memory
  };
  Match match(std::span<const Key> keys) const;
  bool holds(Key key) const { return blocks_.contains(key); }
  // The bytes of these blocks that requests already pin.
  std::int64_t pinned_among(std::span<const Key> keys) const;

  // Adds the block to HBM if it is not there.
  void pin(Key key, std::int64_t bytes);
  void unpin(std::span<const Key> keys);
  // Evicts idle blocks until they take at most `room`. Returns the bytes written to CPU memory.
  std::int64_t shrink_idle_to(std::int64_t room);

  std::int64_t pinned_bytes() const { return pinned_; }
  std::int64_t idle_bytes() const { return idle_.bytes; }
  std::int64_t host_bytes() const { return host_.bytes; }

 private:
  struct Block {
    Key key = 0;
    std::int64_t bytes = 0;
    int pins = 0;
    bool on_host = false;
    Block* older = nullptr;
    Block* newer = nullptr;
  };

  struct Queue {
    Block* oldest = nullptr;
    Block* newest = nullptr;
    std::int64_t bytes = 0;

    void push(Block& block);
    void remove(Block& block);
  };

  const Block* find(Key key) const;

  std::unordered_map<Key, Block> blocks_;
  Queue idle_;
  Queue host_;
  std::int64_t pinned_ = 0;
  std::int64_t host_capacity_ = 0;
};

}  // namespace racktwin
