#include "server/private_folder.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <string>
#include <vector>

namespace racktwin::server {
namespace {

// With the host's name, since hosts that share a TMPDIR do not see each other's locks.
std::string folder_prefix() {
  utsname host{};
  uname(&host);
  return std::string("racktwin-uploads-") + host.nodename + "+";
}

int open_folder(const std::filesystem::path& path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

// As far as they can be read.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error); !error && at != end(at); at.increment(error))
    entries.push_back(*at);
  return entries;
}

}  // namespace

PrivateFolder::PrivateFolder() {
  std::string path =
      std::filesystem::canonical(std::filesystem::temp_directory_path()) / (folder_prefix() + "XXXXXX");
  if (mkdtemp(path.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = path;
  lock_ = open_folder(path_);
  flock(lock_, LOCK_EX);
  start_remover();
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  close(lock_);
  close(lifeline_);
  if (remover_ > 0) waitpid(remover_, nullptr, 0);
}

// No handler runs on SIGKILL, so a shell waits for the end of a pipe that only this process holds open. It
// has a process group of its own, which a terminal's signals do not reach.
void PrivateFolder::start_remover() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return;
  lifeline_ = ends[1];
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_addclose(&files, lifeline_);
  // It must keep no client's socket open.
  for (const std::filesystem::path& entry : entries_of("/dev/fd")) {
    const std::string name = entry.filename();
    int number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number > STDIN_FILENO && number != lifeline_) posix_spawn_file_actions_addclose(&files, number);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::array<std::string, 4> words = {"sh", "-c",
                                      R"(trap '' HUP INT TERM; read -r _; command -p rm -rf "$0")", path_};
  std::array<char*, 5> arguments = {words[0].data(), words[1].data(), words[2].data(), words[3].data()};
  std::array<char*, 1> variables{};
  if (posix_spawn(&remover_, "/bin/sh", &files, &attributes, arguments.data(), variables.data()) != 0)
    remover_ = 0;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[0]);
}

void PrivateFolder::remove_abandoned() {
  std::error_code ignored;
  const std::string prefix = folder_prefix();
  for (const std::filesystem::path& path : entries_of(std::filesystem::temp_directory_path(ignored))) {
    const int folder = path.filename().string().starts_with(prefix) ? open_folder(path) : -1;
    if (folder < 0) continue;
    struct stat status{};
    // An empty one may be so new that it has no lock yet.
    if (fstat(folder, &status) == 0 && status.st_uid == geteuid() && flock(folder, LOCK_EX | LOCK_NB) == 0 &&
        !std::filesystem::is_empty(path, ignored))
      std::filesystem::remove_all(path, ignored);
    close(folder);
  }
}

}  // namespace racktwin::server
