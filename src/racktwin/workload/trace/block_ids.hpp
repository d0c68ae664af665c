#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/workload/arrival.hpp"
#include "racktwin/workload/trace/sorted_rows.hpp"

namespace racktwin::trace {

inline constexpr std::int64_t kMostBlocks = 10'000'000;

// Replaces `packed` with the ids of a list such as [1, 2, 3], 1 2 3 or ["9f2c", "77ab"]. Returns their count.
std::int64_t pack_block_ids(std::string_view list, std::string& packed);

std::size_t count_ids(std::string_view packed);

// A key for each of `blocks`, made from the block's id and the key before it, or `scope` for the first.
// Blocks without an id match only those of the same `owner`.
BlockKeys chain_blocks(std::string_view ids, std::size_t blocks, std::uint64_t scope, std::uint64_t owner);

// Finds the block size from how many ids prompts have, and checks one that is given.
class BlockSizeVote {
 public:
  explicit BlockSizeVote(std::optional<int> given);

  void add(int input, std::int64_t ids);
  // 0 if no row had ids. `usual` is the format's size, or 0.
  int decide(int usual, std::vector<std::string>& notes) const;

 private:
  struct Candidate {
    int size;
    std::int64_t fitting_rows = 0;
  };

  std::optional<int> given_;
  std::vector<Candidate> candidates_;
  std::int64_t rows_ = 0;
  int longest_input_ = 0;
};

}  // namespace racktwin::trace
