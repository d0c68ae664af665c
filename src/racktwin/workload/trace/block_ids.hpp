#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/workload/trace/sorted_rows.hpp"

namespace racktwin::trace {

// Replaces `packed` with the ids of a list such as [1, 2, 3], 1 2 3 or ["9f2c", "77ab"]. Returns their count.
std::int64_t pack_block_ids(std::string_view list, std::string& packed);

// One key for each block of the prompt, made from the block's id and the key before it. Blocks without an id
// get keys that depend on `serial` and so match no other request's.
std::vector<std::uint64_t> chain_blocks(const Row& row, int block_tokens, std::uint64_t serial);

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
