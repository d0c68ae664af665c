#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/io/json.hpp"

namespace racktwin {

// A checked view of one object in a JSON file, which must outlive it. Null counts as absent.
// Errors name the file and the key.
class Config {
 public:
  Config(const Json& object, std::string origin);

  // Keys that this object lacks are looked up in `other`.
  void fall_back_on(const Config& other);

  bool has(std::string_view key) const { return find(key) != nullptr; }
  // As `has`, but null counts.
  bool mentions(std::string_view key) const;
  void need(std::string_view key) const { require(key); }
  bool equals(std::string_view key, int number) const;
  // The first of `keys` that is present, or else the first.
  std::string_view first_of(std::initializer_list<std::string_view> keys) const;

  int count(std::string_view key, int most) const { return whole(require(key), key, 1, most); }
  // Zero is allowed, and stands for an absent key.
  int count_or_zero(std::string_view key, int most) const;
  int count_or(std::string_view key, int most, int fallback) const;
  double number_or(std::string_view key, double most, double fallback) const;
  bool flag(std::string_view key, bool fallback = false) const;
  std::string text(std::string_view key) const;
  std::string text(std::string_view key, std::string_view fallback) const;

  // Empty if the key is absent.
  std::vector<int> counts(std::string_view key, int most) const;
  std::vector<std::string> texts(std::string_view key) const;
  std::vector<std::pair<std::string, Config>> children(std::string_view key) const;

  bool has_list(std::string_view key) const;
  bool has_child(std::string_view key) const;
  Config child(std::string_view key) const;

  std::string where(std::string_view key) const;
  [[noreturn]] void fail(std::string_view key, std::string_view message) const;
  [[noreturn]] void fail_missing(std::string_view key) const;

 private:
  const Json* find(std::string_view key) const;
  const Json& require(std::string_view key) const;
  const Json& list(std::string_view key) const;
  int whole(const Json& value, std::string_view key, int least, int most) const;

  std::vector<const Json*> objects_;
  std::string origin_;
};

}  // namespace racktwin
