#include "server/uploads.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>

#include "racktwin/core/text.hpp"
#include "racktwin/io/confinement.hpp"
#include "server/message.hpp"

namespace racktwin::server {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_storage(const std::string& cause) {
  throw Refusal(507, fmt::format("the server cannot keep files: {}; give it a TMPDIR with room", cause));
}

bool file_holds(const fs::path& path, std::string_view bytes) {
  std::ifstream file(path, std::ios::binary);
  return std::equal(bytes.begin(), bytes.end(), std::istreambuf_iterator<char>(file),
                    std::istreambuf_iterator<char>());
}

bool is_plain_name(const std::string& name) {
  constexpr std::size_t kLongestName = 255;
  return !name.empty() && name.size() <= kLongestName && name != "." && name != ".." &&
         std::ranges::none_of(name, [](unsigned char letter) { return letter < ' ' || letter == '/'; });
}

}  // namespace

std::string new_id() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

Uploads::Uploads() {
  confine_files("");
  PrivateFolder::remove_abandoned();
}

Uploads::~Uploads() {
  confine_files(std::nullopt);
}

const fs::path& Uploads::folder() {
  try {
    if (!folder_) folder_.emplace();
  } catch (const std::system_error& error) {
    refuse_storage(error.code().message());
  }
  return folder_->path();
}

std::string Uploads::add(std::string_view bytes) {
  const std::size_t hash = std::hash<std::string_view>()(bytes);
  const auto same = std::ranges::find_if(uploads_, [&](const Upload& each) {
    return each.hash == hash && file_holds(folder() / each.id, bytes);
  });
  if (same != uploads_.end()) {
    uploads_.splice(uploads_.end(), uploads_, same);
    return same->id;
  }
  std::error_code ignored;
  while (!uploads_.empty() &&
         (uploads_.size() >= kMostUploads || bytes_ + bytes.size() > kMostUploadedBytes)) {
    fs::remove(folder() / uploads_.front().id, ignored);
    bytes_ -= uploads_.front().size;
    uploads_.pop_front();
  }
  std::string id = new_id();
  if (!(std::ofstream(folder() / id, std::ios::binary) << bytes << std::flush)) {
    const std::string cause = std::strerror(errno);
    fs::remove(folder() / id, ignored);
    refuse_storage(cause);
  }
  bytes_ += bytes.size();
  uploads_.push_back({id, bytes.size(), hash});
  return id;
}

void Uploads::check(const Named& files) {
  if (files.size() > kMostUploads)
    throw Refusal(400, fmt::format("a question may have {} files; ask it of fewer", kMostUploads), "",
                  "files");
  for (const auto& [name, id] : files) {
    if (!is_plain_name(name))
      throw Refusal(400, fmt::format("{} is not a file's name; give it without a folder", quote(name)), "",
                    "files");
    const auto upload = std::ranges::find(uploads_, id, &Upload::id);
    if (upload == uploads_.end())
      throw Refusal(410, fmt::format("the server no longer has {}; upload it again", quote(name)),
                    "upload_gone");
    uploads_.splice(uploads_.end(), uploads_, upload);
  }
}

void Uploads::lay_out(const Named& files) {
  check(files);
  try {
    if (working_.empty()) {
      // A config.json's model is named after it.
      const fs::path working = folder() / "uploaded";
      fs::create_directory(working);
      // So that answers name files as the command would, when it is run beside them.
      fs::current_path(working);
      // Where a long trace is sorted.
      setenv("TMPDIR", folder().c_str(), 1);
      confine_files(working_ = working);
    }
    for (const auto& [name, id] : files) fs::create_hard_link(folder() / id, working_ / name);
  } catch (const fs::filesystem_error& error) {
    clear();
    refuse_storage(error.code().message());
  }
}

void Uploads::clear() {
  std::error_code ignored;
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(working_, ignored), {}))
    fs::remove_all(path, ignored);
}

}  // namespace racktwin::server
