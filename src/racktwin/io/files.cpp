#include "racktwin/io/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/held_signals.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/confinement.hpp"
#include "racktwin/io/text_stream.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// A pipe or a device must be written to and never replaced. So must /dev/stdout, even where it leads to a
// file.
bool is_stream(const std::string& path) {
  std::error_code ignored;
  return path.empty() || path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/") || (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored));
}

// A symbolic link stays, and what it leads to is replaced.
fs::path target_of(const std::string& path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  fs::path target = fs::absolute(path, ignored);
  for (int links = 0; links < kMostLinks && fs::is_symlink(target, ignored); ++links)
    target = target.parent_path() / fs::read_symlink(target, ignored);
  return target;
}

// The system removes a file without a name however the process ends.
std::FILE* open_nameless(const fs::path& folder, const std::string& passing_name) {
#ifdef O_TMPFILE
  if (const int file = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666); file >= 0)
    return fdopen(file, "w+b");
#endif
  const HeldSignals held;
  std::FILE* file = std::fopen(passing_name.c_str(), "w+bxe");
  if (file != nullptr) std::remove(passing_name.c_str());
  return file;
}

// By a link where the file system can, and otherwise, as on NFS, by a copy.
bool give_name(std::FILE* nameless, const std::string& name) {
  const std::string self = fmt::format("/proc/self/fd/{}", fileno(nameless));
  if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) return true;
  File copy(std::fopen(name.c_str(), "wbxe"));
  if (!copy || std::fseek(nameless, 0, SEEK_SET) != 0) return false;
  std::array<char, 1 << 16> chunk;
  while (!std::feof(nameless)) {
    const std::size_t size = std::fread(chunk.data(), 1, chunk.size(), nameless);
    if (std::ferror(nameless) || std::fwrite(chunk.data(), 1, size, copy.get()) != size) return false;
  }
  return std::fclose(copy.release()) == 0;
}

}  // namespace

bool is_file(const std::string& path) {
  std::error_code ignored;
  return fs::exists(reachable(path), ignored) && !fs::is_directory(reachable(path), ignored);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  // Only files are uploaded, so no folder is ever listed.
  return !are_files_confined() && fs::is_directory(path, ignored);
}

std::string read_text_file(const std::string& path) {
  constexpr std::size_t kLargest = std::size_t{256} << 20;
  TextStream stream(path);
  std::string text;
  for (std::string piece = stream.read(); !piece.empty(); piece = stream.read()) {
    if (text.size() + piece.size() > kLargest)
      throw InputError("{} is over 256 MiB; is it the right file?", quote(path));
    text += piece;
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return fs::equivalent(reachable(a), reachable(b), ignored);
}

FileDraft::FileDraft(const std::string& path) : path_(reachable(path)) {
  if (is_stream(path_)) {
    file_ = std::fopen(path_.c_str(), "wbe");
  } else if (!is_file(path_) || access(path_.c_str(), W_OK) == 0) {
    // The process id tells racktwin's runs apart, and the count one process's threads.
    static std::atomic<int> drafts = 0;
    const fs::path folder = target_of(path_).parent_path();
    draft_ = folder / fmt::format(".racktwin-{}-{}", getpid(), drafts++);
    file_ = open_nameless(folder, draft_);
  }
  if (file_ == nullptr) fail();
}

FileDraft::~FileDraft() {
  if (file_ != nullptr) std::fclose(file_);
}

void FileDraft::fail() const {
  throw InputError(
      "cannot write {}: {}; {}", quote(path_), std::strerror(errno),
      errno == ENOSPC || errno == EDQUOT ? "make room, or choose another disk" : "choose another path");
}

void FileDraft::write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail();
}

void FileDraft::commit() {
  if (draft_.empty()) {
    if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
    return;
  }
  if (std::fflush(file_) != 0) fail();
  const fs::path target = target_of(path_);
  const HeldSignals held;
  if (give_name(file_, draft_) && std::fclose(std::exchange(file_, nullptr)) == 0) {
    if (struct stat old{}; stat(target.c_str(), &old) == 0) chmod(draft_.c_str(), old.st_mode);
    if (std::rename(draft_.c_str(), target.c_str()) == 0) return;
  }
  const int cause = errno;
  std::remove(draft_.c_str());
  errno = cause;
  fail();
}

void write_file(const std::string& path, std::string_view contents) {
  FileDraft file(path);
  file.write(contents);
  file.commit();
}

}  // namespace racktwin
