#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/io/json.hpp"

namespace racktwin {

// Anything but null, false, zero, empty text, and a list or object of only those.
bool is_on(const Json& value);

// A checked view of one object in a JSON file, which must outlive it. Null counts as absent.
// Errors name the file and the key.
class Config {
 public:
  // From the name that is asked for to the one that the file used.
  using Spellings = std::map<std::string, std::string, std::less<>>;

  Config(const Json& object, std::string origin, const Spellings* spellings = nullptr);

  // Keys that this object lacks are looked up in `other`.
  void fall_back_on(const Config& other);

  // This one, with the keys of `object` laid over it.
  Config under(const Json& object) const;

  const Json& object() const { return *objects_[0]; }
  const std::string& origin() const { return origin_; }
  const Json& value(std::string_view key) const { return require(key); }

  bool is_on(std::string_view key) const { return has(key) && racktwin::is_on(require(key)); }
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
  const Spellings* spellings_;
};

}  // namespace racktwin
