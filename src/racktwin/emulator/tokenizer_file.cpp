#include "racktwin/emulator/tokenizer_file.hpp"

#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/json.hpp"

namespace racktwin {
namespace {

// Sixteen times the largest vocabulary in use; a table of this many entries is still small.
constexpr std::uint64_t kMostTokens = 1 << 22;
// Encoding recurses through them.
constexpr std::size_t kMostSplits = 64;
// What ByteLevel cuts by: GPT-2's words.
constexpr const char* kWordPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(std::string_view part, std::string_view kind) {
  throw InputError("{} {} is not supported; racktwin reads byte-level BPE tokenizers", part, quote(kind));
}

// Null where the key is absent.
const Json& optional_part(const Json& parent, const char* key) {
  static const Json kNull;
  const auto found = parent.find(key);
  return found == parent.end() ? kNull : *found;
}

bool flag(const Json& parent, const char* key, bool otherwise = false) {
  const Json& value = optional_part(parent, key);
  return value.is_null() ? otherwise : value.get<bool>();
}

std::string text(const Json& parent, const char* key) {
  return parent.at(key).get<std::string>();
}

int token_id(const Json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= kMostTokens) {
    throw InputError("token id {} is not a whole number below {}", quote(id.dump()), kMostTokens);
  }
  return id.get<int>();
}

// Calls `action` with each step's type and settings, where a Sequence lists its steps under `list`.
template <typename Action>
void for_each_step(const Json& step, const char* list, const Action& action) {
  if (step.is_null()) return;
  const std::string type = text(step, "type");
  if (type != "Sequence") return action(type, step);
  for (const Json& inner : step.at(list)) for_each_step(inner, list, action);
}

AddedToken read_added_token(const Json& token) {
  const std::string content = text(token, "content");
  if (flag(token, "single_word")) refuse("single_word on the added token", content);
  const bool special = flag(token, "special");
  return {content,
          token_id(token.at("id")),
          special,
          flag(token, "normalized", !special),
          flag(token, "lstrip"),
          flag(token, "rstrip")};
}

SplitRule read_split(const Json& step) {
  const Json& pattern = step.at("pattern");
  const bool literal = pattern.contains("String");
  SplitRule rule{text(pattern, literal ? "String" : "Regex"), literal};
  const std::string behavior = text(step, "behavior");
  if (behavior == "Removed") {
    rule.keep_matches = flag(step, "invert");
    rule.keep_gaps = !rule.keep_matches;
  } else if (behavior != "Isolated") {
    refuse("the Split behavior", behavior);
  }
  return rule;
}

std::vector<SplitRule> read_pre_tokenizer(const Json& steps) {
  std::vector<SplitRule> rules;
  bool in_bytes = false;
  for_each_step(steps, "pretokenizers", [&](const std::string& type, const Json& step) {
    if (rules.size() == kMostSplits)
      throw InputError("the pre-tokenizer has over {} steps; is it the right file?", kMostSplits);
    if (in_bytes) refuse("after ByteLevel, the pre-tokenizer", type);
    if (type == "Split") {
      rules.push_back(read_split(step));
    } else if (type == "Digits") {
      rules.push_back({flag(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"});
    } else if (type == "ByteLevel") {
      in_bytes = true;
      rules.push_back({.pattern = flag(step, "use_regex", true) ? kWordPattern : "",
                       .prefix_space = flag(step, "add_prefix_space", true)});
    } else {
      refuse("the pre-tokenizer", type);
    }
  });
  if (!in_bytes) refuse("a pre-tokenizer without", "ByteLevel");
  return rules;
}

std::pair<std::string, std::string> read_merge(const Json& merge) {
  if (!merge.is_string()) return {merge.at(0).get<std::string>(), merge.at(1).get<std::string>()};
  const auto& both = merge.get_ref<const std::string&>();
  const std::size_t space = both.find(' ');
  if (space == std::string::npos) throw InputError("the merge {} is not two tokens", quote(both));
  return {both.substr(0, space), both.substr(space + 1)};
}

BpeModel read_model(const Json& model) {
  // GPT-2's file gives no type.
  if (model.contains("type") && text(model, "type") != "BPE") refuse("the model", text(model, "type"));
  for (const char* key : {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = optional_part(model, key);
    const bool unused = value.is_null() || value == Json(false) || value == Json(0) || value == Json("");
    if (!unused) refuse("the BPE option", key);
  }
  BpeModel bpe{.ignore_merges = flag(model, "ignore_merges"), .fuse_unknown = flag(model, "fuse_unk")};
  if (!optional_part(model, "unk_token").is_null()) bpe.unknown_token = text(model, "unk_token");
  for (const auto& token : model.at("vocab").items())
    bpe.vocabulary.emplace(token.key(), token_id(token.value()));
  for (const Json& merge : model.at("merges")) bpe.merges.push_back(read_merge(merge));
  return bpe;
}

void read_template(const Json& step, TokenizerFile& file) {
  std::vector<int> before;
  bool past_text = false;
  for (const Json& piece : step.at("single")) {
    if (piece.contains("Sequence")) {
      past_text = true;
      continue;
    }
    for (const Json& id : step.at("special_tokens").at(text(piece.at("SpecialToken"), "id")).at("ids")) {
      (past_text ? file.ids_after : before).push_back(token_id(id));
    }
  }
  file.ids_before.insert(file.ids_before.begin(), before.begin(), before.end());
}

TokenizerFile read_parts(const Json& root) {
  TokenizerFile file;
  file.model = read_model(root.at("model"));
  for (const Json& token : optional_part(root, "added_tokens")) file.added.push_back(read_added_token(token));
  for_each_step(optional_part(root, "normalizer"), "normalizers", [&](const std::string& type, const Json&) {
    if (type != "NFC") refuse("the normalizer", type);
    file.nfc = true;
  });
  file.splits = read_pre_tokenizer(optional_part(root, "pre_tokenizer"));
  for_each_step(optional_part(root, "post_processor"), "processors",
                [&](const std::string& type, const Json& step) {
                  if (type == "TemplateProcessing") return read_template(step, file);
                  if (type != "ByteLevel") refuse("the post-processor", type);
                });
  for_each_step(optional_part(root, "decoder"), "decoders", [](const std::string& type, const Json&) {
    if (type != "ByteLevel") refuse("the decoder", type);
  });
  return file;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::string& path) {
  const Json root = read_json_file(path);
  try {
    return with_origin(path, [&] { return read_parts(root); });
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError("{}: this is not a valid tokenizer.json: {}", path,
                     quote(cause.substr(cause.find(' ') + 1)));
  }
}

}  // namespace racktwin
