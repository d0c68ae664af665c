#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "racktwin/io/line_reader.hpp"

namespace racktwin::trace {

// Views into an object's text. Strings lose their quote marks and keep their escapes.
struct JsonMember {
  std::string_view parent;  // the key of the enclosing object, if nested
  std::string_view key;
  std::string_view value;
};

// Finds members without decoding them, which is several times faster than a validating parser's events.
// Returns the length of the object that opens `text`, or 0 if it is not well formed.
std::size_t scan_json_object(std::string_view text, std::vector<JsonMember>& members);

// The objects of a JSON Lines file or of a JSON array, one by one.
class JsonObjects {
 public:
  explicit JsonObjects(LineReader lines) : lines_(std::move(lines)) {}

  // False at the end. Stops once, with empty text, at each piece that is no object.
  bool next(std::vector<JsonMember>& members);
  std::string_view text() const { return text_; }
  std::int64_t line() const { return line_; }
  const std::string& name() const { return lines_.name(); }

 private:
  bool skip_between_objects();
  void gather_lines();

  LineReader lines_;
  std::string_view rest_;  // of the line
  std::string_view text_;
  std::string gathered_;
  std::int64_t line_ = 0;
  bool in_array_ = false;
};

}  // namespace racktwin::trace
