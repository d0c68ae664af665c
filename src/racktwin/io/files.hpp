#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace racktwin {

bool is_file(const std::string& path);
bool is_folder(const std::string& path);
bool is_same_file(const std::string& a, const std::string& b);

// All that a TextStream gives, without a byte-order mark. Over 256 MiB is refused.
std::string read_text_file(const std::string& path);

// A file that has no name until commit(), so that no failure or signal leaves a part of it, or harms the old.
class FileDraft {
 public:
  explicit FileDraft(const std::string& path);
  FileDraft(const FileDraft&) = delete;
  FileDraft& operator=(const FileDraft&) = delete;
  ~FileDraft();

  void write(std::string_view text);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  std::string draft_;
  std::FILE* file_ = nullptr;
};

void write_file(const std::string& path, std::string_view contents);

}  // namespace racktwin
