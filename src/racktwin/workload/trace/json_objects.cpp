#include "racktwin/workload/trace/json_objects.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/io/json_events.hpp"

namespace racktwin::trace {
namespace {

constexpr std::size_t kLongestObject = std::size_t{64} << 20;
constexpr std::size_t kDeepestMember = 4;
constexpr std::size_t kMostMembers = 10'000;
constexpr std::size_t kLongestParent = 100;
constexpr std::string_view kRequests = "requests";
constexpr std::size_t kMostNestedRequests = 100'000;

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the parser is a template, and calls these
// Lists an object's members from the parser's events.
class MemberLister : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, MemberLister> {
 public:
  explicit MemberLister(JsonObject& object) : object_(&object) {}

  bool Null() { return add("null"); }
  bool Bool(bool truth) { return add(truth ? "true" : "false"); }
  // Numbers come here too.
  bool String(const char* text, unsigned size, bool) { return add({text, size}); }
  bool Key(const char* text, unsigned size, bool) {
    if (inside_value_ > 0) return true;
    key_.assign(text, size);
    object_->members.push_back({parents_.back() + key_});
    return object_->members.size() <= kMostMembers;
  }
  bool StartArray() { return add("[") && parents_.size() + ++inside_value_ <= kDeepestJson; }
  bool EndArray(unsigned) { return inside_value_-- > 0; }
  bool StartObject() {
    if (inside_value_ == 1 && parents_.size() == 1 && key_ == kRequests && holders_.size() < kDeepestMember) {
      holders_.push_back(object_);
      object_ = &object_->requests.emplace_back();
      inside_value_ = 0;
      return ++nested_ <= kMostNestedRequests;
    }
    if (inside_value_ > 0 || parents_.size() == kDeepestMember) return StartArray();
    if (!parents_.empty()) object_->members.pop_back();
    parents_.push_back(key_.empty() ? "" : key_.substr(0, kLongestParent) + '.');
    return true;
  }
  bool EndObject(unsigned size) {
    if (inside_value_ > 0) return EndArray(size);
    if (parents_.size() > 1 || holders_.empty()) {
      parents_.pop_back();
      return true;
    }
    object_ = holders_.back();
    holders_.pop_back();
    key_ = kRequests;
    inside_value_ = 1;
    return true;
  }

 private:
  bool add(std::string_view text) {
    std::string& value = object_->members.back().value;
    if (inside_value_ > 0) value += ' ';
    value += text;
    return true;
  }

  JsonObject* object_;
  std::vector<JsonObject*> holders_;  // of the lists of requests that it is in
  std::size_t nested_ = 0;
  std::vector<std::string> parents_;
  std::string key_;
  std::size_t inside_value_ = 0;  // the depth within a list, or within an object too deep to look into
};

}  // namespace

// The parser's stream: the rest of the line, and then more lines while there is room.
struct JsonObjects::Input : rapidjson::MemoryStream {
  Input(JsonObjects& from, std::size_t most)
      : MemoryStream(from.rest_.data(), from.rest_.size()), objects(from), room(most) {}

  RAPIDJSON_FORCEINLINE char Peek() { return src_ != end_ || refill() ? *src_ : '\0'; }
  RAPIDJSON_FORCEINLINE char Take() { return src_ != end_ || refill() ? *src_++ : '\0'; }

  bool refill() {
    if (room == 0 || !objects.next_line()) return false;
    room -= std::min(room, objects.rest_.size());
    MemoryStream::operator=({objects.rest_.data(), objects.rest_.size()});
    return true;
  }

  JsonObjects& objects;
  std::size_t room;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

std::optional<double> json_number(std::string_view value) {
  double number = 0;
  const auto [rest, status] = std::from_chars(value.data(), value.data() + value.size(), number);
  const bool is_number = status == std::errc() && rest == value.data() + value.size();
  return is_number && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool JsonObjects::next_line() {
  const auto line = lines_.next();
  if (line) rest_ = line_ = plain_json(*line) + '\n';
  return line.has_value();
}

bool JsonObjects::skip_between_objects() {
  while (true) {
    if (rest_.empty() || rest_.starts_with('#') || rest_.starts_with("//")) {
      if (!next_line()) return false;
    } else if (const char mark = rest_.front();
               std::string_view(" \t\n,[]").find(mark) != std::string_view::npos) {
      in_array_ = mark == '[' || (in_array_ && mark != ']');
      rest_.remove_prefix(1);
    } else {
      return true;
    }
  }
}

bool JsonObjects::next(JsonObject& object) {
  if (!skip_between_objects()) {
    if (in_array_) throw InputError("{}: the array is never closed; is the file cut short?", name());
    return false;
  }
  object.line = lines_.line_number();
  object.members.clear();
  object.requests.clear();
  object.is_valid = false;
  if (rest_.starts_with('{')) {
    const std::string_view text = trim(rest_);
    const bool opens_requests = text.ends_with('[') && text.find(kRequests) != std::string_view::npos;
    const bool may_span_lines = in_array_ || text == "{" || opens_requests;
    Input input(*this, may_span_lines ? kLongestObject : 0);
    MemberLister lister(object);
    const auto result =
        rapidjson::Reader().Parse<kJsonDialect | rapidjson::kParseStopWhenDoneFlag>(input, lister);
    rest_.remove_prefix(input.Tell());
    object.is_valid = !result.IsError();
    if (object.is_valid) return true;
    if (may_span_lines && (rest_.empty() || result.Code() == rapidjson::kParseErrorTermination))
      throw InputError("{}:{}: this object is never closed, or is too large; mend or remove it", name(),
                       object.line);
    if (may_span_lines)
      throw InputError("{}:{}: not valid JSON: {}; mend the file", name(), lines_.line_number(),
                       json_fault(result));
  }
  object.members.clear();
  object.requests.clear();
  rest_.remove_prefix(in_array_ ? std::min(rest_.find_first_of(",]{"), rest_.size()) : rest_.size());
  return true;
}

}  // namespace racktwin::trace
