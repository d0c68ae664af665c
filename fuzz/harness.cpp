#include "harness.hpp"

#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "racktwin/core/error.hpp"

namespace racktwin::fuzz {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  std::string path = fs::temp_directory_path() / "racktwin-fuzz-XXXXXX";

  Scratch() { require(mkdtemp(path.data()) != nullptr, "a scratch folder can be made"); }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

}  // namespace

bool run(std::string_view input) {
  static const Parsers known = [] {
    // A mutated model name must not start a download.
    setenv("HF_HUB_OFFLINE", "1", 1);
    return parsers();
  }();
  const std::size_t end = input.find('\n');
  const auto parser = known.find(input.substr(0, end));
  if (end == std::string_view::npos || parser == known.end()) return false;
  try {
    parser->second(std::string(input.substr(end + 1)));
  } catch (const InputError&) {
    return true;
  } catch (const Infeasible&) {
    return true;
  }
  return true;
}

std::string file_with(std::string_view contents, const std::string& name) {
  static const Scratch scratch;
  const fs::path path = fs::path(scratch.path) / name;
  if (name.find('/') != std::string::npos) fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

std::string with_length(const std::string& text) {
  const std::uint64_t length = std::min(text.find('\n'), text.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

bool names_outside_path(std::string_view text) {
  for (auto at = text.find('/', 1); at < text.size() - 1; at = text.find('/', at + 1)) {
    const bool opens_value = std::string_view("\"',;|= \t\r\n").find(text[at - 1]) != std::string_view::npos;
    if (opens_value && std::isalpha(static_cast<unsigned char>(text[at + 1])) != 0) return true;
  }
  return text.find("../") != std::string_view::npos;
}

void require(bool holds, const char* property) {
  if (holds) return;
  fmt::print(stderr, "It does not hold that {}.\n", property);
  std::abort();
}

}  // namespace racktwin::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return racktwin::fuzz::run({reinterpret_cast<const char*>(data), size}) ? 0 : -1;
}
