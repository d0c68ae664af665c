#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"

namespace racktwin {

// A value with its provenance, written `key = { value = "8TB/s", source = "..." }`.
// A guess has `assumed = "why"` in place of the source.
struct Figure {
  std::string key;  // dotted path
  std::string value;
  std::string source;
  bool assumed = false;
};

// One table of a TOML file. Errors name the file, the line and the key. Keys match whatever their letter
// case, '-' or '_'. Every reader of a single value also accepts a Figure. Copies share the table.
class Settings {
 public:
  static Settings parse(std::string_view toml, const std::string& file_name);

  // Takes from `base` every key that this table, or a table in it, does not set.
  void inherit(const Settings& base);

  bool has(std::string_view key) const;
  std::vector<std::string> keys() const;

  std::string text(std::string_view key) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  bool flag(std::string_view key, bool fallback) const;
  std::int64_t count(std::string_view key, std::int64_t least, std::int64_t most) const;
  double number(std::string_view key, double least, double most) const;
  template <typename Q>
  Q quantity(std::string_view key) const {
    return parsed(key, parse_quantity<Q>);
  }
  template <typename Q>
  Q positive(std::string_view key) const {
    return parsed(key, parse_positive<Q>);
  }
  // Applies `parser` to the value's text, and adds the file and line to what it throws.
  template <typename Parser>
  auto parsed(std::string_view key, Parser parser) const {
    const std::string written = text(key);
    return with_origin(where(key), [&] { return parser(written); });
  }

  // The values of an array, or a single value as an array of one. Empty if the key is absent.
  std::vector<std::string> texts(std::string_view key) const;
  Settings table(std::string_view key) const;
  // An array of tables. Empty if the key is absent.
  std::vector<Settings> tables(std::string_view key) const;

  std::vector<Figure> figures() const;

  // "file:line: key"
  std::string where(std::string_view key) const;
  [[noreturn]] void fail(std::string_view key, std::string_view message) const;
  // Call after reading: refuses any key, at any depth, that no reader asked for.
  void reject_unknown_keys() const;

  struct Node;

 private:
  explicit Settings(std::shared_ptr<Node> node) : node_(std::move(node)) {}
  const std::shared_ptr<Node>& require(std::string_view key) const;

  std::shared_ptr<Node> node_;
};

}  // namespace racktwin
