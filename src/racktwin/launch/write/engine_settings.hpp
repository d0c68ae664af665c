#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "racktwin/io/json.hpp"
#include "racktwin/launch/script.hpp"

namespace racktwin::launch {

// A value that reads as a number, true, false or null is that.
struct NamedValue {
  std::string name;
  std::string value;
};

// What a worker is told, in its engine's own words, and how each kind of file spells that.
struct EngineSettings {
  // Flags without their dashes, or the keys of a YAML file joined by dots.
  std::vector<NamedValue> options;
  std::vector<NamedValue> variables;
  std::vector<std::string> caveats;

  // A later value replaces an earlier one.
  template <typename Value>
  void set(std::string_view name, const Value& value) {
    put(options, name, fmt::format("{}", value));
  }
  template <typename Value>
  void set_variable(std::string_view name, const Value& value) {
    put(variables, name, fmt::format("{}", value));
  }
  void turn_on_if(bool is_wanted, std::string_view name) {
    if (is_wanted) set(name, true);
  }

  std::vector<std::string> arguments() const;
  void add_flags_to(CommandText& command) const;
  std::string export_lines() const;
  Json option_tree() const;

 private:
  static void put(std::vector<NamedValue>& list, std::string_view name, std::string value);
};

// Text stays text, whatever it looks like.
std::string yaml_text(const Json& document);

}  // namespace racktwin::launch
