#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace racktwin {

// Streams the lines of a text file, or of standard input for "-": plain or gzipped, UTF-8 or UTF-16,
// with any kind of line end.
class LineReader {
 public:
  explicit LineReader(const std::string& path);
  LineReader(LineReader&&) noexcept;
  LineReader& operator=(LineReader&&) noexcept;
  ~LineReader();

  // Valid until the next call.
  std::optional<std::string_view> next();
  // Makes next() give the same line again.
  void repeat() { repeat_ = true; }

  const std::string& name() const { return name_; }
  // Of the line last given, from 1.
  std::int64_t line_number() const { return line_number_; }

 private:
  bool refill();

  struct Source;
  std::unique_ptr<Source> source_;
  std::string name_;
  std::string buffer_;
  std::size_t unread_ = 0;
  std::string_view line_;
  std::int64_t line_number_ = 0;
  bool after_return_ = false;
  bool repeat_ = false;
};

}  // namespace racktwin
