#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "racktwin/launch/shell_words.hpp"

namespace racktwin::launch {

// A server's flags and YAML keys, as one list that remembers which were read. Names are in lower case, with
// '-' for '_', without leading dashes, and with '.' between the keys of nested tables. Of a setting given
// twice, under any of its names, the last counts.
class Options {
 public:
  using Names = std::initializer_list<std::string_view>;

  Options() = default;
  explicit Options(std::span<const Word> arguments);
  // `origin` names the text in errors.
  static Options from_yaml(std::string_view text, const std::string& origin, const std::string& prefix = "");

  void append(Options later);
  // Replaces a flag that holds JSON by its keys.
  void open_table(Names names);
  // Moves out the keys under `name`, without that prefix.
  Options take_table(std::string_view name);

  // These three leave the setting unread.
  bool has(Names names) const;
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
  // `--name`, `--no-name` or `name: false`.
  std::optional<bool> toggle(std::string_view name);

  // As they were spelt, without their values, which may be secrets.
  std::vector<std::string> unread() const;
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

  const Entry* take(Names names);

  std::vector<Entry> entries_;
};

}  // namespace racktwin::launch
