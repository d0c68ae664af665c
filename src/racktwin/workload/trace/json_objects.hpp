#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "racktwin/io/line_reader.hpp"

namespace racktwin::trace {

struct JsonMember {
  std::string key;    // after that of the enclosing object, if nested: usage.prompt_tokens
  std::string value;  // a list is "[ 1 2 3"
};

struct JsonObject {
  std::vector<JsonMember> members;
  std::vector<JsonObject> requests;  // the objects in its list of that name
  std::int64_t line = 0;
  bool is_valid = false;
};

std::optional<double> json_number(std::string_view value);

// The objects of a JSON Lines file or of a JSON array, one by one.
class JsonObjects {
 public:
  explicit JsonObjects(LineReader lines) : lines_(std::move(lines)) {}

  // False at the end. Stops once at each line or element that is no valid object.
  bool next(JsonObject& object);
  const std::string& name() const { return lines_.name(); }

 private:
  struct Input;

  bool next_line();
  bool skip_between_objects();

  LineReader lines_;
  std::string line_;
  std::string_view rest_;  // of the line
  bool in_array_ = false;
};

}  // namespace racktwin::trace
