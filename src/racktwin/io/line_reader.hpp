#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "racktwin/io/text_stream.hpp"

namespace racktwin {

// Streams the lines of a text file, or of standard input for "-", with any kind of line end.
class LineReader {
 public:
  explicit LineReader(const std::string& path) : text_(path == "-" ? "standard input" : path, path == "-") {}

  // Valid until the next call.
  std::optional<std::string_view> next();
  // Makes next() give the same line again.
  void repeat() { repeat_ = true; }

  const std::string& name() const { return text_.name(); }
  // Of the line last given, from 1.
  std::int64_t line_number() const { return line_number_; }

 private:
  bool refill();

  TextStream text_;
  std::size_t blank_bytes_ = 0;  // of the latest pieces
  std::string buffer_;
  std::size_t unread_ = 0;
  std::string_view line_;
  std::int64_t line_number_ = 0;
  bool after_return_ = false;
  bool repeat_ = false;
};

}  // namespace racktwin
