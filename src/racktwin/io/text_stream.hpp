#pragma once

#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's

namespace racktwin {

inline constexpr std::string_view kByteOrderMark = "\uFEFF";

// The text of a file, in pieces of UTF-8: zlib unpacks gzip, and iconv decodes UTF-16.
class TextStream {
 public:
  explicit TextStream(const std::string& name, bool is_standard_input = false);

  // Empty at the end.
  std::string read();
  const std::string& name() const { return name_; }

 private:
  std::string read_bytes();
  [[noreturn]] void fail() const;

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::unique_ptr<void, int (*)(void*)> decoder_;  // null for UTF-8
  std::string undecoded_;                          // a character that a piece cut in two
};

}  // namespace racktwin
