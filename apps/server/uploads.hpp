#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "server/private_folder.hpp"

namespace racktwin::server {

inline constexpr std::size_t kMostUploads = 2000;
inline constexpr std::size_t kMostUploadedBytes = std::size_t{256} << 20;

// A name that no other client can guess.
std::string new_id();

// Clients' files, in a private folder that is made at the first need and removed at the end. While this
// lives, the process reads and writes only what is laid out.
class Uploads {
 public:
  using Named = std::map<std::string, std::string>;  // ids, by the names that they go by

  Uploads();
  Uploads(const Uploads&) = delete;
  Uploads& operator=(const Uploads&) = delete;
  ~Uploads();

  // The same bytes get the same id. Past the limits, those unused for longest go.
  std::string add(std::string_view bytes);
  // Throws Refusal for a name that is more than a file's, or an upload that has gone.
  void check(const Named& files);
  // Makes these the files of the working folder. This and clear() are for when no question is being answered.
  void lay_out(const Named& files);
  void clear();

 private:
  struct Upload {
    std::string id;
    std::size_t size, hash;
  };

  const std::filesystem::path& folder();

  std::optional<PrivateFolder> folder_;
  std::filesystem::path working_;
  std::list<Upload> uploads_;  // the last is the latest used
  std::size_t bytes_ = 0;
};

}  // namespace racktwin::server
