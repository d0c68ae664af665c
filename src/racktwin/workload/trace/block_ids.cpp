#include "racktwin/workload/trace/block_ids.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/random.hpp"

namespace racktwin::trace {
namespace {

constexpr int kLargestGuess = 8192;
constexpr double kConvincingShare = 0.9;

constexpr auto kSeparates = [] {
  std::array<bool, 256> table{};
  for (const unsigned char letter : std::string_view("[](), ;|\"'\t\n")) table[letter] = true;
  return table;
}();

bool separates(char letter) {
  return kSeparates[static_cast<unsigned char>(letter)];
}

// As in 12.0, which pandas makes of a whole number.
bool is_zero_fraction(std::string_view rest) {
  return rest.starts_with(".0") && (rest.size() == 2 || separates(rest[2]));
}

}  // namespace

std::int64_t pack_block_ids(std::string_view list, std::string& packed) {
  packed.clear();
  std::int64_t count = 0;
  for (std::size_t at = 0; at < list.size(); ++at) {
    if (separates(list[at])) continue;
    const std::size_t start = at;
    std::uint64_t id = 0;
    bool is_number = true;
    for (; at < list.size() && !separates(list[at]); ++at) {
      if (list[at] == '.' && is_number && is_zero_fraction(list.substr(at))) {
        at += 2;
        break;
      }
      const auto digit = static_cast<unsigned char>(list[at] - '0');
      is_number &= digit < 10;
      id = id * 10 + digit;
    }
    pack(packed, is_number && at - start < 20 ? id : Random(0, list.substr(start, at - start)).bits());
    ++count;
  }
  return count;
}

std::size_t count_ids(std::string_view packed) {
  return std::ranges::count_if(packed, [](unsigned char byte) { return byte < 0x80; });
}

BlockKeys chain_blocks(std::string_view ids, std::size_t blocks, std::uint64_t scope, std::uint64_t owner) {
  BlockKeys keys(blocks);
  std::uint64_t previous = scope;
  for (std::uint64_t& key : keys) {
    // The constant keeps id 0 after key 0 from giving key 0 again.
    previous = key =
        Random::mix(previous + 0x9E3779B97F4A7C15 + (ids.empty() ? Random::mix(~owner) : unpack(ids)));
  }
  return keys;
}

BlockSizeVote::BlockSizeVote(std::optional<int> given) : given_(given) {
  if (given) candidates_.push_back({*given});
  for (int size = 1; !given && size <= kLargestGuess; size *= 2) candidates_.push_back({size});
}

void BlockSizeVote::add(int input, std::int64_t ids) {
  if (ids == 0) return;
  ++rows_;
  longest_input_ = std::max(longest_input_, input);
  // A last partial block may have an id or not.
  for (Candidate& candidate : candidates_) {
    candidate.fitting_rows += (ids - 1) * candidate.size < input && input < (ids + 1) * candidate.size;
  }
}

int BlockSizeVote::decide(int usual, std::vector<std::string>& notes) const {
  if (rows_ == 0) {
    if (given_)
      notes.emplace_back(
          "--block-size is not used, as no block ids were found; name them with --columns blocks=NAME");
    return 0;
  }
  const Candidate best = std::ranges::max(candidates_, {}, [&](const Candidate& candidate) {
    return std::pair(candidate.fitting_rows, candidate.size == usual);
  });
  if (!given_) {
    const bool is_alone = std::ranges::count(candidates_, best.fitting_rows, &Candidate::fitting_rows) == 1;
    const double share = static_cast<double>(best.fitting_rows) / static_cast<double>(rows_);
    if (best.size == usual ? share < 0.5 : !is_alone || share < kConvincingShare) {
      throw InputError(
          "the numbers of block ids do not show how many tokens a block holds; give --block-size");
    }
    if (best.size != usual) {
      notes.push_back(fmt::format(
          "blocks are taken to hold {} tokens, which fits the numbers of ids; set --block-size otherwise",
          best.size));
    }
  }
  if (divide_up(longest_input_, best.size) > kMostBlocks) {
    throw InputError("a prompt has over {} blocks; give a larger --block-size", show_count(kMostBlocks));
  }
  if (best.fitting_rows < rows_) {
    notes.push_back(
        fmt::format("{} of {} prompts do not have one id for each {} tokens: extra ids are dropped, and "
                    "blocks without one "
                    "are not shared; check --block-size",
                    show_count(rows_ - best.fitting_rows), show_count(rows_), best.size));
  }
  return best.size;
}

}  // namespace racktwin::trace
