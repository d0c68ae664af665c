#include "racktwin/emulator/tokenizer_bpe.hpp"

#include <queue>
#include <tuple>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// GPT-2's alphabet: a printable Latin-1 byte stands for itself, and the other 68 take U+0100 onwards.
constexpr auto kByteOfCharacter = [] {
  std::array<int, 256 + 68> bytes{};
  std::size_t spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    bytes[byte] = printable ? byte : -1;
    if (!printable) bytes[spare++] = byte;
  }
  return bytes;
}();

std::uint64_t pair_key(int left, int right) {
  return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 | static_cast<std::uint32_t>(right);
}

int id_in(const BpeModel& model, const std::string& token) {
  const auto found = model.vocabulary.find(token);
  if (found == model.vocabulary.end())
    throw InputError("the model uses {}, which its vocab lacks", quote(token));
  return found->second;
}

}  // namespace

std::optional<std::string> token_bytes(std::string_view token) {
  std::string bytes;
  for (std::size_t at = 0; at < token.size(); ++at) {
    std::size_t character = static_cast<std::uint8_t>(token[at]);
    if (character >= 0x80) {
      if (character >= 0xE0 || ++at == token.size()) return std::nullopt;
      character = (character & 0x1F) << 6 | (token[at] & 0x3F);
    }
    if (character >= kByteOfCharacter.size() || kByteOfCharacter[character] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[character]);
  }
  return bytes;
}

Bpe::Bpe(const BpeModel& model) : fuse_unknown_(model.fuse_unknown) {
  byte_ids_.fill(kNone);
  if (model.unknown_token) unknown_ = id_in(model, *model.unknown_token);
  for (const auto& [token, id] : model.vocabulary) {
    const std::optional<std::string> bytes = token_bytes(token);
    if (!bytes) continue;
    if (bytes->size() == 1) byte_ids_[static_cast<std::uint8_t>(bytes->front())] = id;
    if (model.ignore_merges) whole_words_.emplace(*bytes, id);
  }
  int rank = 0;
  for (const auto& [left, right] : model.merges) {
    merges_[pair_key(id_in(model, left), id_in(model, right))] = {rank++, id_in(model, left + right)};
  }
}

void Bpe::append_ids(std::string_view word, std::vector<int>& ids) const {
  if (!whole_words_.empty()) {
    const auto whole = whole_words_.find(std::string(word));
    if (whole != whole_words_.end()) return ids.push_back(whole->second);
  }
  std::vector<int> symbols = byte_ids(word);
  if (symbols.size() > 1) merge_all(symbols);
  ids.insert(ids.end(), symbols.begin(), symbols.end());
}

const Bpe::Merge* Bpe::find_merge(int left, int right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

// As in `tokenizers`, a byte that the vocabulary lacks is dropped unless there is an unknown token.
std::vector<int> Bpe::byte_ids(std::string_view word) const {
  std::vector<int> ids;
  ids.reserve(word.size());
  bool after_unknown = false;
  for (const char byte : word) {
    const int id = byte_ids_[static_cast<std::uint8_t>(byte)];
    if (id != kNone) {
      ids.push_back(id);
    } else if (unknown_ != kNone && !(fuse_unknown_ && after_unknown)) {
      ids.push_back(unknown_);
    }
    after_unknown = id == kNone;
  }
  return ids;
}

// The symbols form a linked list, and a heap offers their pairs by rank, then from the left.
void Bpe::merge_all(std::vector<int>& symbols) const {
  const std::size_t count = symbols.size();
  // A link of `count` or more leads nowhere.
  struct Links {
    std::size_t previous;
    std::size_t next;
  };
  std::vector<Links> links(count);
  for (std::size_t at = 0; at < count; ++at) links[at] = {at - 1, at + 1};

  using Offer = std::tuple<int, std::size_t, int>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto merge_at = [&](std::size_t at) {
    return at < count && links[at].next < count ? find_merge(symbols[at], symbols[links[at].next]) : nullptr;
  };
  const auto offer = [&](std::size_t at) {
    if (const Merge* merge = merge_at(at)) offers.emplace(merge->rank, at, merge->id);
  };
  for (std::size_t at = 0; at < count; ++at) offer(at);

  while (!offers.empty()) {
    const auto [rank, at, id] = offers.top();
    offers.pop();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->id != id) continue;
    const std::size_t absorbed = links[at].next;
    symbols[at] = id;
    symbols[absorbed] = kNone;
    links[at].next = links[absorbed].next;
    if (links[at].next < count) links[links[at].next].previous = at;
    offer(links[at].previous);
    offer(at);
  }
  std::erase(symbols, kNone);
}

}  // namespace racktwin
