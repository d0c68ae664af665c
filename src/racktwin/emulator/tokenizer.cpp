#include "racktwin/emulator/tokenizer.hpp"

#include <array>
#include <map>
#include <set>

#include "racktwin/core/error.hpp"
#include "racktwin/emulator/tokenizer_bpe.hpp"
#include "racktwin/emulator/tokenizer_file.hpp"
#include "racktwin/emulator/tokenizer_text.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

// Finds added tokens in text: the leftmost, and there the longest.
class AddedTokens {
 public:
  void add(const std::string& spelling, const AddedToken& token) {
    if (spelling.empty()) return;
    tokens_.emplace(spelling, token);
    lengths_[static_cast<std::uint8_t>(spelling[0])].insert(spelling.size());
  }

  const AddedToken* find(std::string_view spelling) const {
    const auto found = tokens_.find(spelling);
    return found == tokens_.end() ? nullptr : &found->second;
  }

  // Appends the tokens' ids, and hands the text between them to `encode_gap`.
  template <typename EncodeGap>
  void encode(std::string_view text, std::vector<int>& ids, const EncodeGap& encode_gap) const {
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size();) {
      const auto [token, length] = longest_at_start(text.substr(at));
      if (token == nullptr) {
        ++at;
        continue;
      }
      const std::string_view gap = text.substr(done, std::max(at, done) - done);
      encode_gap(token->strip_left ? without_trailing_space(gap) : gap);
      ids.push_back(token->id);
      at += length;
      done = token->strip_right ? text.size() - without_leading_space(text.substr(at)).size() : at;
    }
    encode_gap(text.substr(done));
  }

 private:
  std::pair<const AddedToken*, std::size_t> longest_at_start(std::string_view text) const {
    for (const std::size_t length : lengths_[static_cast<std::uint8_t>(text[0])]) {
      const std::string_view start = text.substr(0, length);
      if (const AddedToken* token = find(start)) return {token, start.size()};
    }
    return {nullptr, 0};
  }

  std::map<std::string, AddedToken, std::less<>> tokens_;
  // By first byte, longest first.
  std::array<std::set<std::size_t, std::greater<>>, 256> lengths_;
};

}  // namespace

struct Tokenizer::Parts {
  struct Spelling {
    std::string bytes;
    bool special = false;
  };

  explicit Parts(const TokenizerFile& file)
      : nfc(file.nfc),
        splitters(file.splits.begin(), file.splits.end()),
        bpe(file.model),
        ids_before(file.ids_before),
        ids_after(file.ids_after) {
    for (const auto& [token, id] : file.model.vocabulary) spell(id, {token_bytes(token).value_or(token)});
    for (const AddedToken& token : file.added) {
      spell(token.id, {token.content, token.special});
      if (token.normalized) {
        added_normalized.add(normalize(token.content), token);
      } else {
        added_raw.add(token.content, token);
      }
    }
    for (const std::vector<int>* frame : {&ids_before, &ids_after}) {
      for (const int id : *frame) {
        if (id >= std::ssize(spellings))
          throw InputError(
              "the post-processor adds token {}, which the vocabulary lacks; download the file again", id);
      }
    }
  }

  void spell(std::size_t id, Spelling spelling) {
    if (id >= spellings.size()) spellings.resize(id + 1);
    spellings[id] = std::move(spelling);
  }

  std::string normalize(std::string_view text) const { return nfc ? to_nfc(text) : std::string(text); }

  void encode_plain(std::string_view text, std::size_t step, std::vector<int>& ids) const {
    if (step == splitters.size()) return bpe.append_ids(text, ids);
    splitters[step].split(text, [&](std::string_view piece) { encode_plain(piece, step + 1, ids); });
  }

  AddedTokens added_raw;
  AddedTokens added_normalized;
  bool nfc;
  std::vector<Splitter> splitters;
  Bpe bpe;
  std::vector<int> ids_before;
  std::vector<int> ids_after;
  std::vector<Spelling> spellings;
};

Tokenizer::Tokenizer(const std::string& path) {
  const std::string file_path = is_folder(path) ? path + "/tokenizer.json" : path;
  const TokenizerFile file = read_tokenizer_file(file_path);
  parts_ = with_origin(file_path, [&] { return std::make_shared<const Parts>(file); });
}

std::vector<int> Tokenizer::encode(std::string_view text, bool framed) const {
  std::vector<int> ids;
  if (framed) ids = parts_->ids_before;
  parts_->added_raw.encode(valid_utf8(text), ids, [&](std::string_view raw) {
    parts_->added_normalized.encode(parts_->normalize(raw), ids,
                                    [&](std::string_view plain) { parts_->encode_plain(plain, 0, ids); });
  });
  if (framed) ids.insert(ids.end(), parts_->ids_after.begin(), parts_->ids_after.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const int> ids, bool keep_special) const {
  std::string bytes;
  for (const int id : ids) {
    if (id < 0 || id >= std::ssize(parts_->spellings)) continue;
    const Parts::Spelling& spelling = parts_->spellings[id];
    if (keep_special || !spelling.special) bytes += spelling.bytes;
  }
  return valid_utf8(bytes);
}

std::size_t Tokenizer::vocabulary_size() const {
  return parts_->spellings.size();
}

}  // namespace racktwin
