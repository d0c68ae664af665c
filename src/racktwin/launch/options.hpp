#pragma once

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <optional>
#include <span>

#include "racktwin/launch/shell_words.hpp"

namespace racktwin::launch {

// In lower case, with '-' for '_', and without leading dashes.
std::string setting_name(std::string_view spelling);

struct Setting {
  std::string name;  // empty for a word that no flag takes
  std::string spelling;
  Word value;  // "true" or "false" for a switch
};

// A server's flags, YAML keys and variables, as one list that remembers which were read. Names are those of
// setting_name(), with '.' between the keys of nested tables and '$' before a variable's. Of a setting given
// twice, under any of its names, the last counts.
class Options {
 public:
  using Names = std::initializer_list<std::string_view>;

  Options() = default;
  explicit Options(std::span<const Word> arguments);
  // `origin` names the text in errors.
  static Options from_yaml(const Word& text, const std::string& origin, const std::string& prefix = "");

  void append(Options later);
  void add_variables(const Variables& variables);
  // Replaces a flag that holds JSON by its keys.
  void open_table(Names names);
  // Moves out the keys under `name`, without that prefix.
  Options take_table(std::string_view name);

  // The same, for a table of variables.
  Variables take_variables(std::string_view name);

  // These leave the setting unread.
  bool has(Names names) const;
  bool is_null(std::string_view name) const;
  std::string peek(Names names) const;
  std::vector<std::string> peek_all(Names names) const;

  // Marks a setting as read.
  void dismiss(Names names);
  std::optional<Word> word(Names names);
  std::optional<Word> take_positional();
  // These refuse a value that only a running shell would know.
  std::optional<std::string> text(Names names);
  std::optional<std::int64_t> large_count(Names names, std::int64_t least, std::int64_t most);
  std::optional<int> count(Names names, int least, int most);
  std::optional<double> share(Names names);
  // Of a list of counts. It stays unread if a shell must work it out.
  std::optional<int> largest(Names names);
  // `--name`, `--no-name` or `name: false`.
  std::optional<bool> toggle(std::string_view name);

  // Their values may be secrets, and are never shown.
  std::vector<Setting> unread() const;
  // Lines for the user: settings given twice with different values, and what a dialect assumed.
  std::vector<std::string> notes;

 private:
  struct Entry {
    std::string name;  // empty for a positional
    std::string spelling;
    Words values;
    bool is_read = false;
  };
  class YamlReader;

  Entry* take(Names names);

  std::deque<Entry> entries_;
};

}  // namespace racktwin::launch
