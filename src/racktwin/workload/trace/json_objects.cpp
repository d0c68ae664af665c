#include "racktwin/workload/trace/json_objects.hpp"

#include <algorithm>
#include <optional>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::trace {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::size_t kLongestObject = std::size_t{64} << 20;
constexpr int kDeepestMember = 3;
constexpr std::size_t kMostMembers = 10'000;

bool is_space(char letter) {
  return letter == ' ' || letter == '\t' || letter == '\n';
}

// The place of the quote mark that closes the one at `open`.
std::size_t string_end(std::string_view text, std::size_t open) {
  for (std::size_t at = open + 1; at < text.size(); ++at) {
    if (text[at] == text[open]) return at;
    if (text[at] == '\\') ++at;
  }
  return kNowhere;
}

// The length up to the bracket that brings `depth` back to 0.
std::size_t balanced_length(std::string_view text, std::int64_t& depth) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') at = string_end(text, at);
    if (at == kNowhere) break;
    if (letter == '{' || letter == '[') ++depth;
    if ((letter == '}' || letter == ']') && --depth == 0) return at + 1;
  }
  return kNowhere;
}

class ObjectScanner {
 public:
  ObjectScanner(std::string_view text, std::vector<JsonMember>& members) : rest_(text), members_(members) {}

  std::size_t unread() const { return rest_.size(); }

  bool take_object(std::string_view parent, int depth) {
    if (!skip('{')) return false;
    while (!skip('}')) {
      const auto key = take_string();
      if (!key || !skip(':')) return false;
      if (peek() == '{' && depth < kDeepestMember) {
        if (!take_object(*key, depth + 1)) return false;
      } else if (const auto value = take_value()) {
        if (members_.size() == kMostMembers) return false;
        members_.push_back({parent, *key, *value});
      } else {
        return false;
      }
      if (!skip(',') && peek() != '}') return false;
    }
    return true;
  }

 private:
  char peek() {
    while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_.front();
  }

  bool skip(char mark) {
    if (peek() != mark) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::optional<std::string_view> take(std::size_t length) {
    if (length == 0 || length > rest_.size()) return std::nullopt;
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return taken;
  }

  // Single quote marks too, as Python prints a dictionary.
  std::optional<std::string_view> take_string() {
    if (peek() != '"' && peek() != '\'') return std::nullopt;
    const auto quoted = take(string_end(rest_, 0) + 1);
    return quoted ? std::optional(quoted->substr(1, quoted->size() - 2)) : std::nullopt;
  }

  std::optional<std::string_view> take_value() {
    const char first = peek();
    if (first == '"' || first == '\'') return take_string();
    if (first == '[') {
      // Most lists are flat lists of numbers, whose end is found at memchr's speed.
      const std::string_view list = rest_.substr(0, rest_.find(']') + 1);
      if (list.find('"') == kNowhere && list.find('[', 1) == kNowhere) return take(list.size());
    }
    std::int64_t depth = 0;
    if (first == '[' || first == '{') return take(balanced_length(rest_, depth));
    const auto ends_word = [](char letter) { return letter == ',' || letter == '}' || is_space(letter); };
    return take(std::ranges::find_if(rest_, ends_word) - rest_.begin());
  }

  std::string_view rest_;
  std::vector<JsonMember>& members_;
};

}  // namespace

std::size_t scan_json_object(std::string_view text, std::vector<JsonMember>& members) {
  members.clear();
  ObjectScanner scanner(text, members);
  return scanner.take_object({}, 0) ? text.size() - scanner.unread() : 0;
}

bool JsonObjects::skip_between_objects() {
  while (true) {
    if (rest_.empty() || rest_.starts_with('#') || rest_.starts_with("//") || rest_.starts_with("```")) {
      const auto line = lines_.next();
      if (!line) return false;
      rest_ = *line;
    } else if (const char mark = rest_.front(); is_space(mark) || mark == ',' || mark == '[' || mark == ']') {
      in_array_ = mark == '[' || (in_array_ && mark != ']');
      rest_.remove_prefix(1);
    } else {
      return true;
    }
  }
}

void JsonObjects::gather_lines() {
  gathered_.clear();
  std::int64_t depth = 0;
  std::size_t length = 0;
  while ((length = balanced_length(rest_, depth)) == kNowhere) {
    gathered_.append(rest_).push_back('\n');
    const auto line = lines_.next();
    if (!line || gathered_.size() > kLongestObject) {
      throw InputError("{}:{}: this object is never closed; close or remove it", name(), line_);
    }
    rest_ = *line;
  }
  gathered_ += rest_.substr(0, length);
  rest_.remove_prefix(length);
}

bool JsonObjects::next(std::vector<JsonMember>& members) {
  if (!skip_between_objects()) {
    if (in_array_) throw InputError("{}: the array is never closed; is the file cut short?", name());
    return false;
  }
  line_ = lines_.line_number();
  text_ = rest_.substr(0, scan_json_object(rest_, members));
  if (!text_.empty()) {
    rest_.remove_prefix(text_.size());
  } else if (rest_.starts_with('{') && (in_array_ || trim(rest_) == "{")) {
    gather_lines();
    text_ = std::string_view(gathered_).substr(0, scan_json_object(gathered_, members));
  } else {
    rest_.remove_prefix(in_array_ ? std::min(rest_.find_first_of(",]{"), rest_.size()) : rest_.size());
  }
  return true;
}

}  // namespace racktwin::trace
