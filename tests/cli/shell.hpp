#pragma once

#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/io/files.hpp"
#include "support/support.hpp"

namespace racktwin::testing {

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;

  nlohmann::json json() const { return nlohmann::json::parse(out); }
};

inline std::string built_path(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

// Runs the built command from the repository's root. `arguments` are as a shell reads them.
inline Outcome racktwin(const std::string& arguments) {
  const ScratchFolder folder;
  const std::string command = fmt::format("cd '{0}' && HF_HUB_OFFLINE=1 '{1}' {2} >'{3}/out' 2>'{3}/err'",
                                          source_path(""), built_path("racktwin"), arguments, folder.path());
  const int status =
      std::system(command.c_str());  // NOLINT(bugprone-command-processor): the shell is the point
  return {WEXITSTATUS(status), read_text_file(folder.path() + "/out"),
          read_text_file(folder.path() + "/err")};
}

inline ::testing::AssertionResult exits(int status, const std::string& arguments, std::string_view message) {
  const Outcome outcome = racktwin(arguments);
  if (outcome.status != status || std::ranges::count(outcome.err, '\n') != 1) {
    return ::testing::AssertionFailure()
           << arguments << " exited " << outcome.status << " and said: " << outcome.err;
  }
  return contains(outcome.err, message);
}

inline nlohmann::json answer(const std::string& arguments) {
  const Outcome outcome = racktwin(arguments + " --json");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.json();
}

}  // namespace racktwin::testing
