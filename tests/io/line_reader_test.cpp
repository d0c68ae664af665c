#include "racktwin/io/line_reader.hpp"

#include <vector>

#include "support/support.hpp"

namespace racktwin {
namespace {

using namespace std::string_view_literals;
using testing::refuses;
using Lines = std::vector<std::string>;

// printf 'a\nb\n' | gzip -n
constexpr std::string_view kGzipped =
    "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x4b\xe4\x4a\xe2\x02\x00\x97\x2a\x57\x18\x04\x00\x00\x00"sv;

Lines lines_of(std::string_view bytes) {
  const testing::ScratchFolder folder;
  LineReader reader(folder.write("file", bytes));
  Lines lines;
  while (const auto line = reader.next()) {
    lines.emplace_back(*line);
    EXPECT_EQ(reader.line_number(), std::ssize(lines));
  }
  return lines;
}

TEST(LineReader, TakesAnyLineEndAndEncoding) {
  for (const std::string_view bytes : {"a\nb\n"sv, "a\r\nb"sv, "a\rb\r"sv, "\uFEFFa\n\uFEFFb\n"sv,
                                       "\xFF\xFE\x61\0\n\0b\0"sv, "\xFE\xFF\0a\0\n\0b"sv, kGzipped}) {
    EXPECT_EQ(lines_of(bytes), (Lines{"a", "b"}));
  }
  EXPECT_EQ(lines_of("a\r\n\r\nb"), (Lines{"a", "", "b"}));
  EXPECT_EQ(lines_of(""), Lines{});
}

TEST(LineReader, KeepsLineEndsThatStraddleItsReads) {
  for (const std::size_t length : {511, 512, 131'070, 131'071, 131'072, 300'000}) {
    const std::string line(length, 'x');
    EXPECT_TRUE(lines_of(line + "\r\nb") == (Lines{line, "b"})) << length;
  }
}

TEST(LineReader, KeepsAUtf16PairThatStraddlesItsReads) {
  constexpr int kBefore = 65'534;
  std::string bytes = "\xFF\xFE";
  for (int count = 0; count < kBefore; ++count) bytes += "x\0"sv;
  bytes += "\x3D\xD8\x00\xDE"sv;
  EXPECT_TRUE(lines_of(bytes) == Lines{std::string(kBefore, 'x') + "\U0001F600"});
  EXPECT_TRUE(refuses([] { lines_of("\xFF\xFE\x3D\xD8x\0"sv); }, "damaged UTF-16"));
}

TEST(LineReader, RefusesWhatIsNotText) {
  EXPECT_TRUE(refuses([] { lines_of("PK\x03\x04 a workbook"); }, "not a text file"));
  EXPECT_TRUE(refuses([] { lines_of(kGzipped.substr(0, 14)); }, "cut-short gzip"));
  const testing::ScratchFolder folder;
  EXPECT_TRUE(refuses([&] { LineReader(folder.path() + "/absent").next(); }, "cannot read"));
  EXPECT_TRUE(refuses([&] { LineReader(folder.path()).next(); }, "cannot read"));
}

}  // namespace
}  // namespace racktwin
