#include "racktwin/emulator/checkpoint.hpp"

#include <fmt/format.h>

#include <fstream>

#include "support/support.hpp"

namespace racktwin {
namespace {

using namespace std::string_literals;
using testing::refuses;
using Values = std::vector<float>;

struct Entry {
  std::string name;
  std::string dtype;
  Shape shape;
  std::string bytes;
};

std::string with_header(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
}

std::string file_of(const std::vector<Entry>& entries) {
  std::string header = R"({"__metadata__":{})";
  std::string data;
  for (const Entry& entry : entries) {
    header +=
        fmt::format(R"(,"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", entry.name, entry.dtype,
                    shape_text(entry.shape), data.size(), data.size() + entry.bytes.size());
    data += entry.bytes;
  }
  return with_header(header + "}", data);
}

// 1, 2, -3, 0.5.
const Entry kPlain{"w", "BF16", {2, 2}, "\x80\x3F\x00\x40\x40\xC0\x00\x3F"s};
// 0.5 and 6, sixteen times; block scales of 1 and 2.
const Entry kNibbles{"w_packed", "U8", {1, 16}, std::string(16, '\x71')};
const Entry kBlockScales{"w_scale", "F8_E4M3", {1, 2}, "\x38\x40"};

class CheckpointTest : public ::testing::Test {
 protected:
  Checkpoint open(const std::string& file) const {
    return Checkpoint(folder.write("model.safetensors", file));
  }
  ::testing::AssertionResult refused(const std::string& file, std::string_view part) const {
    return refuses([&] { open(file).read("w"); }, part);
  }
  testing::ScratchFolder folder;
};

TEST_F(CheckpointTest, ReadsRowsAtAnyAlignment) {
  const Checkpoint checkpoint = open(file_of({{"flag", "BOOL", {}, "\1"}, kPlain}));
  EXPECT_EQ(checkpoint.read("w"), (Values{1, 2, -3, 0.5}));
  Values row(2);
  checkpoint.read_rows("w", 1, {row.data(), 1, 2});
  EXPECT_EQ(row, (Values{-3, 0.5}));
  EXPECT_TRUE(refuses([&] { checkpoint.read_rows("w", 2, {row.data(), 1, 2}); }, "from row 2"));
  EXPECT_TRUE(
      refuses([&] { checkpoint.require_shape("w", {4, 1}); }, "[2, 2], but config.json implies [4, 1]"));
}

TEST_F(CheckpointTest, APackedTensorGoesByItsPlainName) {
  const Checkpoint checkpoint =
      open(file_of({kNibbles, kBlockScales, {"w_global_scale", "BF16", {1}, "\x80\x40"}}));
  EXPECT_EQ(checkpoint.names(), std::vector{"w"s});
  EXPECT_TRUE(checkpoint.contains("w"));
  EXPECT_EQ(checkpoint.info("w").shape, (Shape{1, 32}));
  EXPECT_EQ(checkpoint.info("w").format, Format::nvfp4);
  const Values values = checkpoint.read("w");
  EXPECT_EQ(values.front(), 0.5 * 1 / 4);
  EXPECT_EQ(values.back(), 6.0 * 2 / 4);
}

TEST_F(CheckpointTest, EveryTruncationIsRefused) {
  const std::string whole = file_of({kPlain});
  for (std::size_t size = 0; size < whole.size(); ++size) {
    const bool in_data = size >= whole.size() - kPlain.bytes.size();
    EXPECT_TRUE(refused(whole.substr(0, size), in_data ? R"(tensor "w")" : "model.safetensors")) << size;
  }
}

TEST_F(CheckpointTest, RefusesDamagedHeaders) {
  EXPECT_TRUE(refused("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"));
  EXPECT_TRUE(refused("<!DOCTYPE html><html></html>", "not a safetensors file"));
  EXPECT_TRUE(refused(file_of({{"w", "BF16", {3, 2}, kPlain.bytes}}), R"("w": its 8 bytes do not fit)"));
  EXPECT_TRUE(refused(file_of({{"w", "F32", {1ULL << 32, 1ULL << 32}, ""}}), "do not fit"));
  EXPECT_TRUE(refused(with_header(R"({"w":{"dtype":"F32","shape":[-1]}})", ""), "whole numbers"));
  EXPECT_TRUE(refused(with_header(R"({"w":7})", ""), "no dtype"));
  const std::string entry = R"({"dtype":"U8","shape":[2],"data_offsets":[0,2]})";
  EXPECT_TRUE(refused(with_header(R"({"v":)" + entry + R"(,"w":)" + entry + "}", "ab"), "overlap"));
}

TEST_F(CheckpointTest, RefusesTensorsThatCannotBeDecoded) {
  EXPECT_TRUE(refused(file_of({}), R"("w": it is missing)"));
  EXPECT_TRUE(refused(file_of({{"w", "F32", {2, 0}, ""}}), "is empty"));
  EXPECT_TRUE(refused(file_of({{"w", "I32", {1}, "abcd"}}), "I32"));
  EXPECT_TRUE(refused(file_of({{"w", "BF16", {1}, "\xC0\x7F"}}), R"("w": it holds NaN)"));
  EXPECT_TRUE(refused(file_of({{"w", "F16", {1}, "\x00\xFC"s}}), "infinite"));
  EXPECT_TRUE(refused(file_of({{"w", "F8_E4M3", {1, 1}, "8"}}), "w_scale is missing"));
  EXPECT_TRUE(refused(file_of({kNibbles, kBlockScales}), "w_global_scale"));
  EXPECT_TRUE(refused(file_of({kNibbles, kBlockScales, {"w_scale_2", "F16", {}, "\0\0"s}}), "positive"));
  EXPECT_TRUE(refused(file_of({kNibbles, kBlockScales, {"pre_quant_scale", "F16", {}, "ab"}}), "AWQ"));
  for (const Shape& shape : {Shape{2, 1}, {1, 1}, {1, 3}, {1, 0}, {1, 1, 2}}) {
    EXPECT_TRUE(refused(file_of({kNibbles, {"w_scale", "F8_E4M3", shape, std::string(count_of(shape), '8')}}),
                        "does not fit"));
  }
}

TEST_F(CheckpointTest, ShardsMustMatchTheirIndex) {
  const auto read = [&] { return Checkpoint(folder.path()).read("w"); };
  EXPECT_TRUE(refuses(read, "no .safetensors file"));
  folder.write("model.safetensors.index.json", R"({"weight_map": {"w": "part-1.safetensors"}})");
  EXPECT_TRUE(refuses(read, R"("w": its shard)"));
  folder.write("part-1.safetensors", file_of({kNibbles}));
  EXPECT_TRUE(refuses(read, R"("w": the index places it)"));
  folder.write("part-1.safetensors", file_of({kPlain}));
  EXPECT_EQ(read().size(), 4);
}

TEST_F(CheckpointTest, ReleaseGivesPagesBack) {
  const auto resident_pages = [] {
    long pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages;
  };
  if (resident_pages() == 0) GTEST_SKIP() << "this system has no /proc";
  const Checkpoint checkpoint = open(file_of({{"w", "F32", {1024, 2048}, std::string(8 << 20, '?')}}));
  const Values values = checkpoint.read("w");
  const long before = resident_pages();
  checkpoint.release("w");
  EXPECT_GT((before - resident_pages()) * ::sysconf(_SC_PAGESIZE), 6 << 20);
  EXPECT_TRUE(checkpoint.read("w") == values);
}

}  // namespace
}  // namespace racktwin
