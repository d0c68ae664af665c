#include "racktwin/core/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

}  // namespace

bool is_file(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !is_folder(path);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::string read_text_file(const std::string& path) {
  constexpr std::size_t kLargest = std::size_t{256} << 20;
  const File file(std::fopen(path.c_str(), "rb"));
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (bytes.size() > kLargest) throw InputError("{} is over 256 MiB; is it the right file?", quote(path));
  }
  if (!file || std::ferror(file.get())) {
    throw InputError("cannot read {}: {}; check the path", quote(path), std::strerror(errno));
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  if (bytes.starts_with("\xFF\xFE")) return utf8_from_utf16(std::string_view(bytes).substr(2), false);
  if (bytes.starts_with("\xFE\xFF")) return utf8_from_utf16(std::string_view(bytes).substr(2), true);
  return bytes;
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

FileDraft::FileDraft(const std::string& path) : path_(path) {
  // A pipe or a device, such as /dev/stdout, must be written to and never replaced.
  std::error_code ignored;
  const bool in_place = fs::exists(path, ignored) && !fs::is_regular_file(fs::symlink_status(path, ignored));
  draft_ = in_place ? path : fmt::format("{}.{}.partial", path, getpid());
  file_ = std::fopen(draft_.c_str(), "wb");
  if (file_ == nullptr) fail();
}

FileDraft::~FileDraft() {
  if (file_ != nullptr) std::fclose(file_);
  if (draft_ != path_) std::remove(draft_.c_str());
}

void FileDraft::fail() const {
  throw InputError("cannot write {}: {}; choose another path", quote(path_), std::strerror(errno));
}

void FileDraft::write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail();
}

void FileDraft::commit() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
  if (draft_ != path_ && std::rename(draft_.c_str(), path_.c_str()) != 0) fail();
  draft_ = path_;
}

void write_file(const std::string& path, std::string_view contents) {
  FileDraft file(path);
  file.write(contents);
  file.commit();
}

}  // namespace racktwin
