#include "racktwin/io/json.hpp"

#include <nlohmann/json.hpp>

#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

TEST(Json, TakesWhatPythonAndEditorsWrite) {
  const Json read = parse_json(R"({"limit": [-Infinity, Infinity, NaN,], // a comment, with "quotes"
    /* and ] another */ "text": "NaN, ] // \" kept", })",
                               "a.json");
  EXPECT_EQ(read.dump(), R"({"limit":[-1e+308,1e+308,null],"text":"NaN, ] // \" kept"})");
  EXPECT_EQ(parse_json("```json\n{\"a\":\u00A01}\n```", "a.json").dump(), R"({"a":1})");
}

TEST(Json, KeepsNumbersExactAndStringsWhole) {
  const char* const text = "[0.1,-9223372036854775808,18446744073709551615,1.0,5e-324,\"a\u00A0```\"]";
  EXPECT_EQ(parse_json(text, "a.json").dump(), text);
  EXPECT_EQ(parse_json(R"("\ud83d\ude00 \ud83d \ude00 \\ud83d")", "a.json"),
            "\U0001F600 \uFFFD \uFFFD \\ud83d");
}

TEST(Json, NamesTheFileAndLine) {
  EXPECT_TRUE(refuses([] { parse_json("{/*\n*/\n\"a\": 1\n\"b\": 2}", "a.json"); }, "a.json:4: not valid"));
  for (const char* text : {"", "{\"a", "{\"a\\", "/*", "[1e999]", "[\"\xff\n\"]", "]]", "\"\xF0", "NInf"}) {
    EXPECT_TRUE(refuses([&] { parse_json(text, "a.json"); }, "a.json")) << text;
  }
  EXPECT_TRUE(refuses([] { parse_json(std::string(100'000, '['), "a.json"); }, "nested"));
}

TEST(Json, ReadsAWholeVocabulary) {
  const int keys = testing::kSanitized ? 10'000 : 150'000;
  std::string text = "{";
  for (int key = 0; key < keys; ++key) text += "\"token" + std::to_string(key) + "\": 1,";
  const testing::ScratchFolder folder;
  EXPECT_EQ(read_json_file(folder.write("vocab.json", text + "}")).size(), keys);
}

}  // namespace
}  // namespace racktwin
