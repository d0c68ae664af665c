#pragma once

#include <sys/types.h>

#include <filesystem>

namespace racktwin::server {

// A folder in TMPDIR that only this user can read, and that goes when this process does, even by SIGKILL.
class PrivateFolder {
 public:
  // Throws std::system_error.
  PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  const std::filesystem::path& path() const { return path_; }

  // Those that a power cut left, or the killing of a whole container.
  static void remove_abandoned();

 private:
  void start_remover();

  std::filesystem::path path_;
  int lock_ = -1;      // held on the folder while it is in use
  int lifeline_ = -1;  // a pipe, whose closing sets the remover off
  pid_t remover_ = 0;
};

}  // namespace racktwin::server
