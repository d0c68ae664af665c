#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The shell's quoting and variables. Nothing is ever run, and the process's environment is never read.
namespace racktwin::launch {

// A word that depends on what only a running shell knows keeps that part as it was written: "$HOME/model".
struct Word {
  std::string text;
  bool is_known = true;
};

using Words = std::vector<Word>;
using Variables = std::map<std::string, Word>;

// Expanded text: any number of words, with marks among their letters, so that joining is all that it needs.
using Marked = std::string;
// These part two words, keep an empty one, make one unknown, and stand for a space that parts none.
inline constexpr char kBreak = '\1', kKept = '\2', kUnknown = '\3', kSpace = '\4';

Marked marked(const Word& word);
Word word_of(std::string_view text);
Words words_of(std::string_view text);
// Parts words at their spaces, as the shell does to a variable without quotes.
Marked unquoted(Marked text);

class Expander {
 public:
  using Values = std::map<std::string, std::optional<Marked>, std::less<>>;

  // Takes one word from the front of `rest`. An unquoted variable or an array may make it several, or none.
  Marked word(std::string_view& rest, bool splits = true);
  // Takes what is inside double quotes or, without an end, all of a here-document.
  Marked quoted(std::string_view& rest, bool has_end, int depth = 0);
  void assign(const std::string& name, Marked value);
  std::optional<Marked> find(std::string_view name);
  // Counts work, in bytes, and throws past the limit that stops loops and doubling variables.
  void spend(std::size_t bytes);

  Values variables = {{"@", ""}};  // "@" holds the arguments
  Values replaced;                 // what those that the innermost block assigned were before it

 private:
  Marked dollar(std::string_view& rest, int depth);
  Marked braced(std::string_view inside, int depth);

  std::size_t spent_ = 0;
};

// Takes "(...)" or "{...}" from the front of `rest`, and returns what is inside.
std::string_view take_bracketed(std::string_view& rest);
std::string_view take(std::string_view& rest, std::size_t length);
// The length of the variable's name that `text` starts with.
std::size_t name_length(std::string_view text);

}  // namespace racktwin::launch
