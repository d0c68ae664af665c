#include "racktwin/workload/trace/json_objects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin::trace {
namespace {

constexpr std::size_t kLongestObject = std::size_t{64} << 20;
constexpr std::size_t kDeepestMember = 4;
constexpr std::size_t kMostMembers = 10'000;
constexpr std::size_t kLongestParent = 100;

// Lists an object's members from the parser's events, which is several times faster than building it.
class MemberLister {
 public:
  explicit MemberLister(std::vector<JsonMember>& members) : members_(members) {}

  bool null() { return add(inside_value_ > 0 ? "null" : ""); }
  bool boolean(bool truth) { return add(truth ? "true" : "false"); }
  bool number_integer(std::int64_t number) { return add_whole(fmt::format_int(number)); }
  bool number_unsigned(std::uint64_t number) { return add_whole(fmt::format_int(number)); }
  bool number_float(double, const std::string& written) { return add(written); }
  bool string(const std::string& text) { return add(trim(text)); }
  bool binary(const nlohmann::json::binary_t&) { return false; }
  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) { return false; }

  bool key(const std::string& name) {
    if (inside_value_ > 0) return true;
    key_ = name;
    members_.push_back({parents_.back() + name});
    return members_.size() <= kMostMembers;
  }
  bool start_array(std::size_t) { return add("[") && ++inside_value_ > 0; }
  bool end_array() { return inside_value_-- > 0; }
  bool start_object(std::size_t size) {
    if (inside_value_ > 0 || parents_.size() == kDeepestMember) return start_array(size);
    if (!parents_.empty()) members_.pop_back();
    parents_.push_back(key_.empty() ? "" : key_.substr(0, kLongestParent) + '.');
    return true;
  }
  bool end_object() {
    if (inside_value_ > 0) return end_array();
    parents_.pop_back();
    return true;
  }

 private:
  bool add(std::string_view text) {
    if (inside_value_ > 0) members_.back().value += ' ';
    members_.back().value += text;
    return true;
  }
  bool add_whole(const fmt::format_int& digits) { return add({digits.data(), digits.size()}); }

  std::vector<JsonMember>& members_;
  std::vector<std::string> parents_;
  std::string key_;
  std::size_t inside_value_ = 0;  // the depth within a list, or within an object too deep to look into
};

}  // namespace

bool JsonObjects::next_line() {
  // A logged prompt may be cut in the middle of an emoji, and the parser takes only whole characters.
  static const Regex surrogates(R"(\\\\(*SKIP)(*F)|\\u[dD][89a-fA-F][[:xdigit:]]{2})");
  const auto line = lines_.next();
  if (!line) return false;
  line_ = plain_json(*line);
  if (line_.find('\\') != std::string::npos) line_ = surrogates.replace(line_, "?");
  line_ += '\n';
  setg(line_.data(), line_.data(), line_.data() + line_.size());
  return true;
}

JsonObjects::int_type JsonObjects::underflow() {
  if (room_ == 0 || !next_line()) return traits_type::eof();
  room_ -= std::min(room_, line_.size());
  return traits_type::to_int_type(line_.front());
}

bool JsonObjects::skip_between_objects() {
  while (true) {
    if (rest().empty() || rest().starts_with('#') || rest().starts_with("//")) {
      if (!next_line()) return false;
    } else if (const char mark = *gptr(); std::string_view(" \t\n,[]").find(mark) != std::string_view::npos) {
      in_array_ = mark == '[' || (in_array_ && mark != ']');
      gbump(1);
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
  const bool opens = rest().starts_with('{');
  const bool may_span_lines = opens && (in_array_ || trim(rest()) == "{");
  room_ = may_span_lines ? kLongestObject : 0;
  MemberLister lister(object.members);
  object.is_valid = opens && nlohmann::json::sax_parse(stream_, &lister, nlohmann::json::input_format_t::json,
                                                       /*strict=*/false);
  if (object.is_valid) return true;
  if (may_span_lines) {
    throw InputError(
        "{}:{}: this object is never closed, is too large, or is not valid JSON by line {}; mend it", name(),
        object.line, lines_.line_number());
  }
  object.members.clear();
  gbump(static_cast<int>(std::min(in_array_ ? rest().find_first_of(",]{") : rest().size(), rest().size())));
  return true;
}

}  // namespace racktwin::trace
