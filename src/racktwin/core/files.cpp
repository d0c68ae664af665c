#include "racktwin/core/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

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

void write_file(const std::string& path, std::string_view contents) {
  // A pipe or a device, such as /dev/stdout, must be written to and never replaced.
  std::error_code ignored;
  const bool in_place = fs::exists(path, ignored) && !fs::is_regular_file(fs::symlink_status(path, ignored));
  const std::string draft = in_place ? path : fmt::format("{}.{}.partial", path, getpid());
  File file(std::fopen(draft.c_str(), "wb"));
  const bool written = file &&
                       std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size() &&
                       std::fclose(file.release()) == 0;
  if (written && (in_place || std::rename(draft.c_str(), path.c_str()) == 0)) return;
  const std::string cause = std::strerror(errno);
  if (!in_place) std::remove(draft.c_str());
  throw InputError("cannot write {}: {}; choose another path", quote(path), cause);
}

}  // namespace racktwin
