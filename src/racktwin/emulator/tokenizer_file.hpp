#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace racktwin {

struct AddedToken {
  std::string content;
  int id = 0;
  bool special = false;
  // Found in the normalised text, not the raw one.
  bool normalized = false;
  // Takes the white space on that side with it.
  bool strip_left = false;
  bool strip_right = false;
};

// One step of the pre-tokenizer: it cuts each piece of text into matches and the gaps between them.
struct SplitRule {
  std::string pattern;
  bool literal = false;
  bool keep_matches = true;
  bool keep_gaps = true;
  // First gives the piece a leading space, if it has none.
  bool prefix_space = false;
};

// Tokens are spelled as in the file, with one printable character for each byte.
struct BpeModel {
  std::unordered_map<std::string, int> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;
  bool ignore_merges = false;
  std::optional<std::string> unknown_token;
  bool fuse_unknown = false;
};

// What a tokenizer.json says.
struct TokenizerFile {
  std::vector<AddedToken> added;
  bool nfc = false;
  std::vector<SplitRule> splits;
  BpeModel model;
  std::vector<int> ids_before;
  std::vector<int> ids_after;
};

TokenizerFile read_tokenizer_file(const std::string& path);

}  // namespace racktwin
