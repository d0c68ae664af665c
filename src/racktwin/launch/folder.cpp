#include "racktwin/launch/folder.hpp"

#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "racktwin/core/error.hpp"
#include "racktwin/core/held_signals.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin::launch {
namespace {

namespace fs = std::filesystem;

// A hidden folder, removed with whatever is still in it.
class Staging {
 public:
  explicit Staging(const fs::path& parent) {
    static std::atomic<int> count = 0;
    fs::create_directories(parent);
    do {
      path = parent / fmt::format(".racktwin-{}-{}.partial", getpid(), count++);
    } while (!fs::create_directory(path));
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

void check_names(const fs::path& folder, std::span<const File> files, bool overwrites) {
  for (const File& file : files) {
    const fs::file_status status = fs::symlink_status(folder / file.name);
    if (fs::is_directory(status))
      throw InputError("{} in that folder is a folder; move it, or choose another", file.name);
    if (fs::exists(status) && !overwrites)
      throw InputError("that folder has a {} already; add --force to replace it, or choose another",
                       file.name);
  }
}

void write(fs::path folder, std::span<const File> files, bool overwrites) {
  if (!folder.has_filename()) folder = folder.parent_path();
  const bool is_new = !fs::exists(folder);
  if (!is_new && !fs::is_directory(folder))
    throw InputError("{} is a file; name a folder", quote(folder.string()));
  check_names(folder, files, overwrites);
  const HeldSignals held;
  const Staging staging(is_new ? folder.parent_path() : folder);
  for (const File& file : files) {
    write_file(staging.path / file.name, file.text);
    if (file.is_script())
      fs::permissions(staging.path / file.name, fs::perms::owner_exec | fs::perms::group_exec,
                      fs::perm_options::add);
  }
  if (is_new) return fs::rename(staging.path, folder);
  check_names(folder, files, overwrites);
  for (const File& file : files) fs::rename(staging.path / file.name, folder / file.name);
}

}  // namespace

void write_folder(const std::string& path, std::span<const File> files, bool overwrites) {
  try {
    write(fs::absolute(path), files, overwrites);
  } catch (const fs::filesystem_error& error) {
    throw InputError("cannot write {}: {}; choose another folder", quote(path), error.code().message());
  }
}

}  // namespace racktwin::launch
