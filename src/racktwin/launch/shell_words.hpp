#pragma once

#include <cstddef>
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

class Expander {
 public:
  // Takes one word from the front of `rest`. An unquoted variable or an array may make it several, or none.
  Words word(std::string_view& rest, bool splits = true);
  // The body of a here-document.
  Word document(std::string_view text);
  // Counts work, in bytes, and throws past the limit that stops loops and doubling variables.
  void spend(std::size_t bytes);

  std::map<std::string, Words, std::less<>> variables;  // "@" holds the arguments

 private:
  class Fields;

  void quoted(std::string_view& rest, Fields& fields, bool has_end, int depth);
  void dollar(std::string_view& rest, Fields& fields, bool splits, int depth);
  Words braced(std::string_view inside, int depth);
  std::optional<Words> find(std::string_view name) const;
  Words value_of(std::string_view name) const;

  std::size_t spent_ = 0;
};

// With spaces between them.
Word joined(const Words& words);
// Takes "(...)" or "{...}" from the front of `rest`, and returns what is inside.
std::string_view take_bracketed(std::string_view& rest);
// The length of the variable's name that `text` starts with.
std::size_t name_length(std::string_view text);
// The length of the backslash and line end that `text` starts with, or 0. Pasting leaves spaces between them.
std::size_t continuation_length(std::string_view text);

}  // namespace racktwin::launch
