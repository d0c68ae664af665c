#include "racktwin/launch/shell_words.hpp"

#include <algorithm>
#include <cctype>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kMostWork = std::size_t{64} << 20;
constexpr std::size_t kWorkOfAWord = 64;
constexpr int kDeepestDefault = 16;
constexpr int kLongestRange = 100'000;

std::string_view take(std::string_view& rest, std::size_t length) {
  const std::string_view taken = rest.substr(0, length);
  rest.remove_prefix(taken.size());
  return taken;
}

bool is_small_number(std::string_view text) {
  return !text.empty() && text.size() < 7 && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Empty unless both ends are plain numbers.
Words number_range(std::string_view first, std::string_view last) {
  if (!is_small_number(first) || !is_small_number(last)) return {};
  Words numbers;
  const auto end = parse_count(last, 0, kLongestRange);
  for (auto number = parse_count(first, 0, kLongestRange); number <= end; ++number)
    numbers.push_back({std::to_string(number)});
  return numbers;
}

// Of $(...), only seq is worked out: loops over workers use it.
Words substituted(std::string_view command) {
  const std::vector<std::string_view> parts = split(trim(command), ' ');
  const bool is_seq = (parts.size() == 2 || parts.size() == 3) && parts[0] == "seq";
  const Words numbers = is_seq ? number_range(parts.size() == 3 ? parts[1] : "1", parts.back()) : Words();
  return numbers.empty() ? Words{{fmt::format("$({})", command), false}} : numbers;
}

}  // namespace

class Expander::Fields {
 public:
  void append(std::string_view text, bool is_known = true) {
    if (!is_open_) words.emplace_back();
    is_open_ = true;
    words.back().text += text;
    words.back().is_known = words.back().is_known && is_known;
  }

  void append(const Words& values, bool splits) {
    for (const Word& value : values) {
      if (&value != values.data()) is_open_ = false;
      if (!splits || !value.is_known) {
        append(value.text, value.is_known);
        continue;
      }
      for (const char& letter : value.text) {
        if (std::isspace(static_cast<unsigned char>(letter)) != 0) {
          is_open_ = false;
        } else {
          append(std::string_view(&letter, 1));
        }
      }
    }
  }

  Words words;

 private:
  bool is_open_ = false;
};

std::size_t name_length(std::string_view text) {
  const auto end =
      std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return end - text.begin();
}

std::size_t continuation_length(std::string_view text) {
  if (!text.starts_with('\\')) return 0;
  const std::size_t end = text.find_first_not_of(" \t", 1);
  if (end == std::string_view::npos) return text.size();
  return text[end] == '\n' ? end + 1 : 0;
}

std::string_view take_bracketed(std::string_view& rest) {
  const char open = rest.front();
  const char close = open == '(' ? ')' : '}';
  int depth = 0;
  for (std::size_t at = 0; at < rest.size(); ++at) {
    if (rest[at] == '\\') {
      ++at;
    } else if (rest[at] == open) {
      ++depth;
    } else if (rest[at] == close && --depth == 0) {
      return take(rest, at + 1).substr(1, at - 1);
    }
  }
  throw InputError("a {} is never closed; is the text cut short?", open);
}

void Expander::spend(std::size_t bytes) {
  spent_ += bytes + kWorkOfAWord;
  if (spent_ > kMostWork)
    throw InputError("its loops, variables and files come to over 64 MiB; give the server's command alone");
}

std::optional<Words> Expander::find(std::string_view name) const {
  const bool is_argument = is_small_number(name);
  const auto found = variables.find(is_argument || name == "*" ? "@" : name);
  if (found == variables.end()) return std::nullopt;
  if (!is_argument) return found->second;
  const std::size_t number = std::stoul(std::string(name));
  return number > 0 && number <= found->second.size() ? std::optional(Words{found->second[number - 1]})
                                                      : std::nullopt;
}

Words Expander::value_of(std::string_view name) const {
  return find(name).value_or(name == "@" || name == "*" ? Words() : Words{{fmt::format("${}", name), false}});
}

// ${NAME}, ${NAME[@]}, ${NAME:-default}, ${NAME:=default} and ${NAME:?message}
Words Expander::braced(std::string_view inside, int depth) {
  if (depth > kDeepestDefault)
    throw InputError("variables nest over {} deep; simplify them", kDeepestDefault);
  std::string_view rest = inside;
  const std::string name(take(rest, rest.starts_with('@') ? 1 : name_length(rest)));
  if (rest.empty() || rest == "[@]" || rest == "[*]" || rest.starts_with(":?")) return value_of(name);
  const bool skips_empty = rest.starts_with(':');
  if (skips_empty) rest.remove_prefix(1);
  if (!rest.starts_with('-') && !rest.starts_with('=')) return {{fmt::format("${{{}}}", inside), false}};
  if (const auto found = find(name);
      found && !found->empty() && !(skips_empty && found->front().text.empty()))
    return *found;
  const bool assigns = take(rest, 1) == "=";
  Fields fields;
  if (rest.size() > 1 && rest.starts_with('\'') && rest.ends_with('\'')) {
    fields.append(rest.substr(1, rest.size() - 2));
  } else {
    if (rest.size() > 1 && rest.starts_with('"') && rest.ends_with('"'))
      rest = rest.substr(1, rest.size() - 2);
    fields.append("");
    quoted(rest, fields, false, depth + 1);
  }
  if (assigns) variables[name] = fields.words;
  return fields.words;
}

void Expander::dollar(std::string_view& rest, Fields& fields, bool splits, int depth) {
  Words values;
  if (take(rest, 1) == "`") {
    values = substituted(take(rest, rest.find('`')));
    take(rest, 1);
  } else if (rest.starts_with('(')) {
    values = substituted(take_bracketed(rest));
  } else if (rest.starts_with('{')) {
    values = braced(take_bracketed(rest), depth);
  } else if (const std::size_t length =
                 rest.starts_with('@') || rest.starts_with('*') ? 1 : name_length(rest)) {
    values = value_of(take(rest, length));
  } else {
    values = {{"$"}};
  }
  for (const Word& value : values) spend(value.text.size() * (splits ? kWorkOfAWord / 2 : 1));
  fields.append(values, splits);
}

void Expander::quoted(std::string_view& rest, Fields& fields, bool has_end, int depth) {
  if (has_end && rest.starts_with('"')) fields.append("");
  while (!rest.empty() && !(has_end && rest.starts_with('"'))) {
    if (rest.starts_with("\\\n")) {
      take(rest, 2);
    } else if (rest.size() > 1 && rest[0] == '\\' && rest.find_first_of("$`\"\\", 1) == 1) {
      fields.append(take(rest, 2).substr(1));
    } else if (rest[0] == '$' || rest[0] == '`') {
      dollar(rest, fields, false, depth);
    } else {
      fields.append(take(rest, rest.find_first_of("$`\"\\", 1)));
    }
  }
  if (has_end && take(rest, 1).empty()) throw InputError("a \" is never closed; is the text cut short?");
}

Words Expander::word(std::string_view& rest, bool splits) {
  constexpr std::string_view kEnds = " \t\n;&|()<>";
  const std::size_t length = rest.size();
  Fields fields;
  while (!rest.empty() && kEnds.find(rest[0]) == std::string_view::npos) {
    if (const std::size_t joint = continuation_length(rest)) {
      take(rest, joint);
    } else if (rest[0] == '\\') {
      fields.append(take(rest, 2).substr(1));
    } else if (rest[0] == '\'') {
      const std::size_t end = rest.find('\'', 1);
      if (end == std::string_view::npos) throw InputError("a ' is never closed; is the text cut short?");
      fields.append(take(rest, end + 1).substr(1, end - 1));
    } else if (rest[0] == '"') {
      take(rest, 1);
      quoted(rest, fields, true, 0);
    } else if (rest[0] == '$' || rest[0] == '`') {
      dollar(rest, fields, splits, 0);
    } else {
      fields.append(take(rest, 1));
    }
  }
  // {0..3}
  if (const std::string_view text = fields.words.size() == 1 ? fields.words[0].text : std::string_view();
      splits && text.starts_with('{') && text.ends_with('}') && text.find("..") != std::string_view::npos) {
    const std::size_t dots = text.find("..");
    Words numbers = number_range(text.substr(1, dots - 1), text.substr(dots + 2, text.size() - dots - 3));
    if (!numbers.empty()) fields.words = std::move(numbers);
  }
  spend(length - rest.size() + kWorkOfAWord * fields.words.size());
  return fields.words;
}

Word Expander::document(std::string_view text) {
  Fields fields;
  quoted(text, fields, false, 0);
  return joined(fields.words);
}

Word joined(const Words& words) {
  Word whole;
  for (const Word& each : words) {
    whole.text += (&each == words.data() ? "" : " ") + each.text;
    whole.is_known = whole.is_known && each.is_known;
  }
  return whole;
}

}  // namespace racktwin::launch
