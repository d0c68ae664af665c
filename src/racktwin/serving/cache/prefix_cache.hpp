#pragma once

#include <cstdint>
#include <memory>

#include "racktwin/workload/arrival.hpp"

namespace racktwin {

// Prompts' blocks in one memory. A block is pinned while a request uses it; idle ones leave least recently
// used first, a prompt's tail before its head. Sizes are those of one rank, in whole bytes.
class PrefixCache {
 public:
  struct Sizes {
    std::int64_t token = 0;
    // Windows and recurrent state. A model that has them resumes only where they were saved: at the end of a
    // request, or where two prompts have parted.
    std::int64_t state = 0;
  };

  PrefixCache();
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache(PrefixCache&&) noexcept;
  ~PrefixCache();
  // `capacity` bounds what keep() leaves.
  void set_sizes(Sizes sizes, std::int64_t capacity);

  struct Match {
    int tokens = 0;
    int blocks = 0;  // whole ones
    int home = 0;    // as keep() last had it
  };
  Match match(const Arrival& prompt) const;
  bool holds(std::uint64_t key) const { return find(key) != nullptr; }
  // The bytes of this prompt that requests already pin.
  std::int64_t pinned_among(const Arrival& prompt) const;

  // The leading part of its prompt that a request pins.
  struct Pinned {
    int blocks = 0;
    int tokens = 0;
  };
  // Extends it to so many tokens, and adds those that are not here. Returns the bytes by which it grew.
  std::int64_t pin(const Arrival& prompt, Pinned& pinned, int tokens);
  // In a session, `answer` generated tokens stay behind a prompt that was pinned whole.
  void unpin(const Arrival& prompt, Pinned pinned, int answer = 0);
  // As if the request had run here. Returns the bytes that were new.
  std::int64_t keep(const Arrival& prompt, int answer, int home = 0);
  void shrink_idle_to(std::int64_t room);
  // Drops the idle blocks whose home is from `first` up to `end`.
  void forget(int first, int end);

  std::int64_t pinned_bytes() const { return pinned_; }
  std::int64_t idle_bytes() const { return idle_; }

 private:
  struct Block;
  class Table;

  Block* find(std::uint64_t key) const;
  std::int64_t bytes_of(const Block& block) const;
  void make_idle(Block& block);
  void make_busy(Block& block);

  Sizes sizes_;
  std::int64_t capacity_ = 0;
  std::unique_ptr<Table> blocks_;
  Block* oldest_ = nullptr;
  Block* newest_ = nullptr;
  std::int64_t idle_ = 0;
  std::int64_t pinned_ = 0;
};

}  // namespace racktwin
