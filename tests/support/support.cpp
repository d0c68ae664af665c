#include "support/support.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "racktwin/core/error.hpp"

namespace racktwin::testing {

namespace fs = std::filesystem;

std::string source_path(std::string_view relative) {
  return fs::path(RACKTWIN_SOURCE_DIR) / relative;
}

std::string shared_path(std::string_view relative) {
  return fs::path(RACKTWIN_SOURCE_DIR).parent_path() / "shared" / relative;
}

bool has_shared_data() {
  return fs::exists(shared_path("measurements"));
}

ScratchFolder::ScratchFolder() : path_(fs::temp_directory_path() / "racktwin-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make a scratch folder");
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string ScratchFolder::write(std::string_view name, std::string_view contents) const {
  const fs::path file = fs::path(path_) / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

::testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "'" << part << "' is not in: " << text;
}

::testing::AssertionResult refuses(const std::function<void()>& action, std::string_view part) {
  try {
    action();
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    if (message.find('\n') != std::string_view::npos) {
      return ::testing::AssertionFailure() << "more than one line: " << message;
    }
    return contains(message, part);
  }
  return ::testing::AssertionFailure() << "the input was accepted";
}

}  // namespace racktwin::testing
