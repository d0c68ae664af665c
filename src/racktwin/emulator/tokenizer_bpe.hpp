#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "racktwin/emulator/tokenizer_file.hpp"

namespace racktwin {

// The bytes that a vocabulary entry spells, or nothing if it is not in the byte-level alphabet.
std::optional<std::string> token_bytes(std::string_view token);

// Byte-pair encoding of one word, in O(n log n).
class Bpe {
 public:
  explicit Bpe(const BpeModel& model);
  void append_ids(std::string_view word, std::vector<int>& ids) const;

 private:
  struct Merge {
    int rank;
    int id;
  };
  static constexpr int kNone = -1;

  const Merge* find_merge(int left, int right) const;
  std::vector<int> byte_ids(std::string_view word) const;
  void merge_all(std::vector<int>& symbols) const;

  std::array<int, 256> byte_ids_{};
  int unknown_ = kNone;
  bool fuse_unknown_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  // Filled only under ignore_merges, where a word in the vocabulary is one token.
  std::unordered_map<std::string, int> whole_words_;
};

}  // namespace racktwin
