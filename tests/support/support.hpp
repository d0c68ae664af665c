#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <string_view>

namespace racktwin::testing {

#ifdef RACKTWIN_SANITIZED
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

std::string source_path(std::string_view relative);

// Measurements, model configs and traces live in ../shared, outside the repository.
std::string shared_path(std::string_view relative);
bool has_shared_data();

#define SKIP_WITHOUT_SHARED_DATA()             \
  if (!::racktwin::testing::has_shared_data()) \
  GTEST_SKIP() << "../shared is absent; it holds the data that this test reads"

// A fresh folder, removed with its contents at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  // Returns the path of the file, whose parent folders are made as needed.
  std::string write(std::string_view name, std::string_view contents) const;

 private:
  std::string path_;
};

::testing::AssertionResult contains(std::string_view text, std::string_view part);

// Succeeds if `action` throws an InputError of one line that holds `part`.
::testing::AssertionResult refuses(const std::function<void()>& action, std::string_view part);

}  // namespace racktwin::testing
