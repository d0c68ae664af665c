// Stands in for libFuzzer in the ordinary build: gives a target each of the files that are named.
#include <fmt/core.h>

#include <span>

#include "harness.hpp"
#include "racktwin/io/files.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): an exception that escapes is a finding
int main(int argc, char** argv) {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    fmt::print(stderr, "{}\n", path);
    racktwin::fuzz::require(racktwin::fuzz::run(racktwin::read_text_file(path)),
                            "the first line names a parser");
  }
  return argc > 1 ? 0 : 1;
}
