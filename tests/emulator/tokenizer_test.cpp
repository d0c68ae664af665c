#include "racktwin/emulator/tokenizer.hpp"

#include "support/support.hpp"

namespace racktwin {
namespace {

using Ids = std::vector<int>;

// "Ġ" is a space and "Ã©" is é's two bytes.
constexpr std::string_view kFile = R"({
  "added_tokens": [{"id": 9, "content": "<s>", "special": true}],
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "pattern": {"Regex": "\\p{N}"}, "behavior": "Isolated"},
    {"type": "ByteLevel", "add_prefix_space": false}]},
  "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [9]}},
                     "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
  "model": {"type": "BPE", "byte_fallback": false, "ignore_merges": false,
            "vocab": {"a": 0, "b": 1, "Ġ": 2, "Ã": 3, "©": 4, "aa": 5, "ab": 6, "Ġab": 7, "ba": 8},
            "merges": ["a b", ["a", "a"], "Ġ ab"]}})";

Tokenizer edited(std::string_view from = "", std::string_view to = "") {
  std::string file(kFile);
  file.replace(file.find(from), from.size(), to);
  const testing::ScratchFolder folder;
  folder.write("tokenizer.json", file);
  return Tokenizer(folder.path());
}

TEST(Tokenizer, MergesByRankThenFromTheLeft) {
  EXPECT_EQ(edited().encode("aab aaa ab", false), (Ids{0, 6, 2, 5, 0, 7}));
  EXPECT_EQ(edited().encode("ba", false), (Ids{1, 0}));
  EXPECT_EQ(edited(R"(merges": false)", R"(merges": true)").encode("ba", false), Ids{8});
}

TEST(Tokenizer, FramesNormalisesAndFindsSpecialTokens) {
  const Tokenizer tokenizer = edited();
  const Ids ids = tokenizer.encode("e\u0301<s>a");
  EXPECT_EQ(ids, (Ids{9, 3, 4, 9, 0}));
  EXPECT_EQ(tokenizer.decode(ids), "éa");
  EXPECT_EQ(tokenizer.decode(ids, true), "<s>é<s>a");
  EXPECT_EQ(tokenizer.vocabulary_size(), 10);
}

TEST(Tokenizer, SurvivesBrokenText) {
  EXPECT_EQ(edited().decode(Ids{3, 0, -1, 99}), "\uFFFDa");
  EXPECT_EQ(edited().encode("a\xFF\xC3", false), Ids{0});
  EXPECT_EQ(edited().encode(""), Ids{9});
}

TEST(Tokenizer, TakesAVeryLongWord) {
  EXPECT_EQ(edited().encode(std::string(100'000, 'a'), false), Ids(50'000, 5));
}

TEST(Tokenizer, RefusesOtherKindsAndDamageByName) {
  const std::vector<std::array<std::string_view, 3>> cases = {
      {"BPE", "Unigram", "Unigram"},
      {"NFC", "Lowercase", "Lowercase"},
      {"ByteLevel", "Metaspace", "Metaspace"},
      {"Isolated", "MergedWithNext", "MergedWithNext"},
      {"TemplateProcessing", "BertProcessing", "BertProcessing"},
      {R"(fallback": false)", R"(fallback": true)", "byte_fallback"},
      {"{N}", "{N", "Split pattern"},
      {"a b", "a c", "vocab lacks"},
      {"a b", "ab", "not two tokens"},
      {R"("b": 1)", R"("b": 99999999999)", "token id"},
      {R"("ids": [9])", R"("ids": [10])", "adds token 10"},
      {"vocab", "words", "vocab"},
  };
  for (const auto& edit : cases) EXPECT_TRUE(testing::refuses([&] { edited(edit[0], edit[1]); }, edit[2]));
}

}  // namespace
}  // namespace racktwin
