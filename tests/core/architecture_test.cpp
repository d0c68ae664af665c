#include <filesystem>
#include <map>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

// The rows of the table of folders in docs/architecture.md.
std::map<std::string, int> documented_rows() {
  std::map<std::string, int> rows;
  const std::string page = read_text_file(testing::source_path("docs/architecture.md"));
  int row = 0;
  for (const std::string_view line : split(page, '\n')) {
    ++row;
    if (!line.starts_with("| `")) continue;
    for (const std::string_view word : split(split(line, '|')[1], '`')) {
      if (word.ends_with('/')) rows.emplace(word.substr(0, word.size() - 1), row);
    }
  }
  return rows;
}

TEST(Architecture, AFolderIncludesOnlyFromRowsAboveItsOwn) {
  const std::map<std::string, int> rows = documented_rows();
  const fs::path root = testing::source_path("src/racktwin");
  constexpr std::string_view kInclude = "#include \"racktwin/";
  int includes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    if (entry.path().extension() != ".cpp" && entry.path().extension() != ".hpp") continue;
    const std::string folder = *entry.path().lexically_relative(root).begin();
    ASSERT_TRUE(rows.contains(folder)) << folder << " is missing from docs/architecture.md";
    const std::string source = read_text_file(entry.path());
    for (const std::string_view line : split(source, '\n')) {
      if (!line.starts_with(kInclude)) continue;
      const std::string used(split(line.substr(kInclude.size()), '/').front());
      EXPECT_TRUE(used == folder || rows.at(used) < rows.at(folder)) << entry.path() << ": " << line;
      ++includes;
    }
  }
  EXPECT_GT(includes, 100);
}

}  // namespace
}  // namespace racktwin
