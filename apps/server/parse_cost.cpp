#include "server/parse_cost.hpp"

#include <algorithm>
#include <string>

#include "racktwin/core/typography.hpp"
#include "racktwin/io/json_events.hpp"

namespace racktwin::server {
namespace {

// Copies of a text that are held at once: as it came, on the parser's stack, and in two documents.
constexpr std::size_t kTextCopies = 6;
// A value's 16 bytes, in a list that doubles as it grows, is copied, and is moved again to be destroyed.
constexpr std::size_t kValueBytes = 64;
// What a string, key, list or object has on the heap, in both documents.
constexpr std::size_t kNodeBytes = 128;
// BPE merges a word at a time, with a symbol, two links and up to three offers for each byte.
constexpr std::size_t kMergeBytes = 72;

struct ValueTally : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, ValueTally> {
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the parser is a template, and calls these
  bool Default() { return add(kValueBytes); }
  bool RawNumber(const char*, unsigned, bool) { return Default(); }
  bool String(const char*, unsigned, bool) { return add(kValueBytes + kNodeBytes); }
  bool StartArray() { return add(kValueBytes + kNodeBytes) && ++depth <= kDeepestJson; }
  bool StartObject() { return StartArray(); }
  bool EndArray(unsigned) { return depth-- > 0; }
  bool EndObject(unsigned size) { return EndArray(size); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  bool add(std::size_t more) {
    bytes += more;
    return true;
  }

  std::size_t bytes = 0;
  std::size_t depth = 0;
};

}  // namespace

// Of a faulty document, it counts as far as parse_json() gets.
std::size_t bytes_to_parse(std::string_view json) {
  const std::string plain = plain_json(json);
  rapidjson::MemoryStream input(plain.data(), plain.size());
  ValueTally tally;
  rapidjson::Reader().Parse<kJsonDialect>(input, tally);
  return kTextCopies * json.size() + tally.bytes;
}

// A word is all white space, or has next to none.
std::size_t bytes_to_tokenize(std::string_view text) {
  const auto is_space = [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); };
  std::size_t longest_word = 0;
  for (std::size_t start = 0, at = 0; at < text.size(); ++at) {
    if (is_space(text[at]) != is_space(text[start])) start = at;
    longest_word = std::max(longest_word, at + 1 - start);
  }
  return (kTextCopies + 2 * sizeof(int)) * text.size() + kMergeBytes * longest_word;
}

}  // namespace racktwin::server
