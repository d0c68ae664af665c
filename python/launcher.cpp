// The `racktwin` command of the wheel. It loads the package's library itself, since starting Python would
// take longer than most answers do.
#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "library/command_line.hpp"

namespace {

// Empty unless there is exactly one: several Pythons may share a prefix, as they do ~/.local.
std::string find_library(const std::string& scripts) {
  std::string literal;
  for (const char letter : scripts) literal += letter == '/' ? std::string("/") : std::string{'\\', letter};
  // An environment or a prefix; the same on Red Hat; `pip install --target`.
  for (const char* packages : {"/../lib/python3*/*-packages", "/../lib64/python3*/site-packages", "/.."}) {
    glob_t found{};
    glob((literal + packages + "/racktwin/libracktwin.so").c_str(), 0, nullptr, &found);
    const std::string library = found.gl_pathc == 1 ? found.gl_pathv[0] : "";
    globfree(&found);
    if (!library.empty()) return library;
  }
  return "";
}

}  // namespace

int main(int argc, char** argv) {
  std::error_code unknown;
  const std::string scripts = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  // `hf` is installed beside us, and the environment need not be active.
  const char* const path = std::getenv("PATH");
  setenv("PATH", ((path != nullptr ? path : "/usr/bin:/bin") + (':' + scripts)).c_str(), 1);

  if (const std::string found = find_library(scripts); !found.empty()) {
    void* const library = dlopen(found.c_str(), RTLD_LAZY);
    void* const entry = library != nullptr ? dlsym(library, "racktwin_main") : nullptr;
    if (entry != nullptr) return reinterpret_cast<decltype(&racktwin_main)>(entry)(argc, argv);
    std::fprintf(stderr, "racktwin: %s; install it again, from source\n", dlerror());
    return 1;
  }

  // Python knows where its packages are.
  std::vector<const char*> arguments = {"python3", "-m", "racktwin"};
  arguments.insert(arguments.end(), argv + 1, argv + argc + 1);
  const std::string beside = scripts + "/python3";
  if (access(beside.c_str(), X_OK) == 0) arguments.front() = beside.c_str();
  execvp(arguments.front(), const_cast<char* const*>(arguments.data()));
  std::fputs("racktwin: cannot find its library, or python3; install it again\n", stderr);
  return 1;
}
