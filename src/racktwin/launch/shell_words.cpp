#include "racktwin/launch/shell_words.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kMostWork = std::size_t{64} << 20, kWorkOfAWord = 64;
constexpr int kDeepestDefault = 16;
constexpr auto kIsBlank = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\n'; };

// What $(seq 4), $(seq 0 3) or {0..3} counts: loops over workers use them. Empty for any other text.
std::optional<Marked> counted(const std::string& text) {
  static const Regex kRange(R"(^(\$\( *seq( +\d{1,5}){1,2} *\)|\{\d{1,5}\.\.\d{1,5}\})$)"), kOther(R"(\D)");
  if (kRange.find(text, 0).first > 0) return std::nullopt;
  const Words ends = words_of(unquoted(kOther.replace(text, " ")));
  Marked numbers;
  const int last = std::stoi(ends.back().text);
  for (int number = ends.size() == 1 ? 1 : std::stoi(ends[0].text); number <= last; ++number)
    numbers += std::to_string(number) + (number < last ? Marked{kBreak} : "");
  return numbers.empty() ? std::nullopt : std::optional(numbers);
}

}  // namespace

Marked marked(const Word& word) {
  Marked text = (word.is_known ? kKept : kUnknown) + word.text;
  if (!word.is_known) std::ranges::replace_if(text, kIsBlank, kSpace);
  return text;
}

Word word_of(std::string_view text) {
  Word word{"", text.find(kUnknown) == std::string_view::npos};
  for (const char letter : text) {
    if (letter != kKept && letter != kUnknown)
      word.text += letter == kBreak || letter == kSpace ? ' ' : letter;
  }
  return word;
}

Words words_of(std::string_view text) {
  Words words;
  for (const std::string_view part : split(text, kBreak)) {
    if (!part.empty()) words.push_back(word_of(part));
  }
  return words;
}

Marked unquoted(Marked text) {
  std::erase(text, kKept);
  std::ranges::replace_if(text, kIsBlank, kBreak);
  return text;
}

std::string_view take(std::string_view& rest, std::size_t length) {
  return std::exchange(rest, rest.substr(std::min(length, rest.size()))).substr(0, length);
}

std::size_t name_length(std::string_view text) {
  const auto is_other = [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; };
  return std::ranges::find_if(text, is_other) - text.begin();
}

std::string_view take_bracketed(std::string_view& rest) {
  const char open = rest.front();
  int depth = 0;
  for (std::size_t at = 0; at < rest.size(); at += rest[at] == '\\' ? 2 : 1) {
    if (rest[at] == open) ++depth;
    if (rest[at] == (open == '(' ? ')' : '}') && --depth == 0) return take(rest, at + 1).substr(1, at - 1);
  }
  throw InputError("a {} is never closed; is the text cut short?", open);
}

void Expander::spend(std::size_t bytes) {
  spent_ += bytes + kWorkOfAWord;
  if (spent_ > kMostWork)
    throw InputError("its loops, variables and files come to over 64 MiB; give the server's command alone");
}

void Expander::assign(const std::string& name, Marked value) {
  replaced.try_emplace(name, std::exchange(variables[name], std::move(value)));
}

std::optional<Marked> Expander::find(std::string_view name) {
  const bool is_argument =
      !name.empty() && name.size() < 7 && name.find_first_not_of("0123456789") > name.size();
  const auto found = variables.find(is_argument || name == "*" ? "@" : name);
  std::optional<Marked> value = found == variables.end() ? std::nullopt : found->second;
  spend(value ? value->size() : 0);
  if (!is_argument || !value) return value;
  const Words words = words_of(*value);
  const std::size_t number = std::stoul(std::string(name));
  return number > 0 && number <= words.size() ? std::optional(marked(words[number - 1])) : std::nullopt;
}

// NAME, NAME[@], NAME:-default, NAME:=default and NAME:?message
Marked Expander::braced(std::string_view inside, int depth) {
  if (depth > kDeepestDefault)
    throw InputError("variables nest over {} deep; simplify them", kDeepestDefault);
  std::string_view rest = inside;
  const std::string name(take(rest, rest.find_first_of("@*") == 0 ? 1 : name_length(rest)));
  std::optional<Marked> value = find(name);
  // A star joins the words into one, as for bash -c "... ${ARGS[*]}".
  if (value && (name == "*" || rest == "[*]")) std::ranges::replace(*value, kBreak, ' ');
  if (rest.empty() || rest == "[@]" || rest == "[*]" || rest.starts_with(":?"))
    return value.value_or(marked({"$" + name, false}));
  const bool skips_empty = !take(rest, rest.starts_with(':') ? 1 : 0).empty();
  const std::string_view sign = take(rest, 1);
  if (sign != "-" && sign != "=") return marked({fmt::format("${{{}}}", inside), false});
  if (value && !value->empty() && !(skips_empty && word_of(*value).text.empty())) return *value;
  const char mark = rest.size() > 1 && rest.front() == rest.back() ? rest.front() : ' ';
  if (mark == '\'' || mark == '"') rest = rest.substr(1, rest.size() - 2);
  Marked fallback = kKept + (mark == '\'' ? Marked(rest) : quoted(rest, false, depth + 1));
  if (sign == "=") assign(name, fallback);
  return fallback;
}

Marked Expander::dollar(std::string_view& rest, int depth) {
  if (take(rest, 1) == "`") return marked({fmt::format("`{}", take(rest, rest.find('`') + 1)), false});
  if (rest.starts_with('(')) {
    const std::string command = fmt::format("$({})", take_bracketed(rest));
    Marked value = counted(command).value_or(marked({command, false}));
    spend(value.size());
    return value;
  }
  if (rest.starts_with('{')) return braced(take_bracketed(rest), depth);
  const std::size_t length = rest.starts_with('@') || rest.starts_with('*') ? 1 : name_length(rest);
  return length > 0 ? braced(take(rest, length), depth) : "$";
}

Marked Expander::quoted(std::string_view& rest, bool has_end, int depth) {
  Marked text(has_end && rest.starts_with('"') ? 1 : 0, kKept);
  while (!rest.empty() && !(has_end && rest.starts_with('"'))) {
    if (rest.size() > 1 && rest[0] == '\\' && rest.find_first_of("$`\"\\\n", 1) == 1) {
      if (const char letter = take(rest, 2)[1]; letter != '\n') text += letter;
    } else {
      text += rest[0] == '$' || rest[0] == '`' ? dollar(rest, depth)
                                               : take(rest, rest.find_first_of("$`\"\\", 1));
    }
  }
  if (has_end && take(rest, 1).empty()) throw InputError("a \" is never closed; is the text cut short?");
  return text;
}

Marked Expander::word(std::string_view& rest, bool splits) {
  Marked text;
  while (!rest.empty() && std::string_view(" \t\n;&|()<>").find(rest[0]) == std::string_view::npos) {
    if (rest.starts_with("\\\n")) {
      take(rest, 2);
    } else if (rest[0] == '\'') {
      const std::size_t end = rest.find('\'', 1);
      if (end == std::string_view::npos) throw InputError("a ' is never closed; is the text cut short?");
      text += marked({std::string(take(rest, end + 1).substr(1, end - 1))});
    } else if (rest[0] == '$' || rest[0] == '`') {
      text += splits ? unquoted(dollar(rest, 0)) : dollar(rest, 0);
    } else if (const char letter = take(rest, 1)[0]; letter == '"') {
      text += quoted(rest, true);
    } else {
      text += letter == '\\' ? take(rest, 1) : std::string_view(&letter, 1);
    }
  }
  if (splits && text.starts_with('{')) text = counted(text).value_or(text);
  spend(text.size() + kWorkOfAWord * std::ranges::count(text, kBreak));
  return text;
}

}  // namespace racktwin::launch
