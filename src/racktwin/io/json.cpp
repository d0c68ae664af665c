#include "racktwin/io/json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/json_events.hpp"

namespace racktwin {
namespace {

// The largest tokenizers have two million strings and lists, and a quarter of a million keys.
constexpr int kMostValues = 10'000'000;
constexpr int kMostAllocated = 4'000'000;
constexpr int kMostKeys = 2'000'000;

// Builds the document from the parser's events, and stops the parser at a limit.
class JsonBuilder : public rapidjson::BaseReaderHandler<> {
 public:
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the parser is a template, and calls these
  bool Null() { return add(nullptr); }
  bool Bool(bool truth) { return add(truth); }
  bool String(const char* text, unsigned size, bool) { return add(std::string(text, size)) && allocate(); }
  bool Key(const char* text, unsigned size, bool) {
    key_.assign(text, size);
    return require(++keys_ <= kMostKeys, "over 2 million JSON keys") && allocate();
  }
  bool RawNumber(const char* text, unsigned size, bool) {
    const auto reads_as = [&](auto& number) {
      const auto [rest, status] = std::from_chars(text, text + size, number);
      return status == std::errc() && rest == text + size;
    };
    if (std::uint64_t whole = 0; reads_as(whole)) return add(whole);
    if (std::int64_t whole = 0; reads_as(whole)) return add(whole);
    double number = 0;
    if (!require(reads_as(number), "a JSON number is out of range")) return false;
    return std::isnan(number) ? Null() : add(std::isinf(number) ? std::copysign(1e308, number) : number);
  }
  bool StartObject() { return open(nlohmann::json::object()); }
  bool StartArray() { return open(nlohmann::json::array()); }
  bool EndObject(unsigned size) { return EndArray(size); }
  bool EndArray(unsigned) {
    open_.pop_back();
    return true;
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  // Building the ordered type is quadratic in an object's keys, and vocabularies have 10^5.
  nlohmann::json root;
  std::string_view excess;

 private:
  bool require(bool holds, std::string_view otherwise) {
    if (!holds) excess = otherwise;
    return holds;
  }
  bool allocate() {
    return require(++allocated_ <= kMostAllocated, "over 4 million JSON strings, lists and objects");
  }
  bool add(nlohmann::json value) {
    last_ = open_.empty()              ? &root
            : open_.back()->is_array() ? &open_.back()->emplace_back()
                                       : &(*open_.back())[key_];
    *last_ = std::move(value);
    return require(++values_ <= kMostValues, "over 10 million JSON values");
  }
  bool open(nlohmann::json empty) {
    if (!add(std::move(empty)) || !allocate()) return false;
    open_.push_back(last_);
    return require(open_.size() <= kDeepestJson, "JSON nested over 100 deep");
  }

  std::vector<nlohmann::json*> open_;
  nlohmann::json* last_ = nullptr;
  std::string key_;
  int values_ = 0, keys_ = 0, allocated_ = 0;
};

}  // namespace

Json parse_json(std::string_view text, const std::string& origin) {
  const std::string plain = with_origin(origin, [&] { return plain_json(text); });
  rapidjson::MemoryStream input(plain.data(), plain.size());
  JsonBuilder builder;
  const auto result =
      rapidjson::Reader().Parse<kJsonDialect | rapidjson::kParseValidateEncodingFlag>(input, builder);
  if (!result.IsError()) return Json(builder.root);
  const auto line = 1 + std::ranges::count(std::string_view(plain).substr(0, result.Offset()), '\n');
  if (!builder.excess.empty())
    throw InputError("{}:{}: {}; is it the right file?", origin, line, builder.excess);
  throw InputError("{}:{}: not valid JSON: {}; mend the file or fetch it again", origin, line,
                   json_fault(result));
}

Json read_json_file(const std::string& path) {
  return parse_json(read_text_file(path), path);
}

const Json* find_path(const Json& root, std::string_view path) {
  const Json* value = &root;
  for (const std::string_view key : split(path, '.')) {
    const auto found = value->find(key);
    if (found == value->end() || found->is_null()) return nullptr;
    value = &*found;
  }
  return value;
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace racktwin
