#pragma once

#include <array>
#include <span>
#include <vector>

#include "racktwin/sharding/program.hpp"

namespace racktwin::emulator {

inline constexpr int kLongestNgram = 8;

// In a tower, a patch.
struct Token {
  int id = 0;
  int sequence = 0;
  int position = 0;
  int lane = 0;
  bool sampled = false;
  bool decodes = false;                     // it comes alone, after others of its sequence
  std::array<int, kLongestNgram> recent{};  // ids, from its own back; zeros before the start
  int picture_row = -1;                     // if it stands for a token of its sequence's pictures
  std::span<const float> pixels;            // of a patch's whole picture

  // Of the same sequence.
  Token followed_by(int next_id) const;
};

// Throws an InputError for an id outside the vocabulary.
void require_tokens(std::span<const int> ids, int vocabulary);

// Indices into a step's tokens, one for each row of a value.
using RowList = std::vector<int>;

// The tokens of one forward pass. Those of a sequence come in the order of their positions.
class Step {
 public:
  Step(std::vector<Token> tokens, const Layout& layout);

  const Token& operator[](int index) const { return tokens_[index]; }
  int size() const { return static_cast<int>(tokens_.size()); }

  // Any kind but `routed`, which depends on the data. A prefix's rows have the first token that follows it.
  RowList rows(Rows kind, Rank rank) const;

 private:
  const RowList& local(Rank rank) const { return local_[rank.dp * layout_.cp + rank.cp]; }
  RowList own_prefix(Rank rank) const;
  RowList joined(Rows kind, Rank rank, Group group) const;

  std::vector<Token> tokens_;
  Layout layout_;
  std::vector<RowList> local_;
};

}  // namespace racktwin::emulator
