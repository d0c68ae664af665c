#include "racktwin/core/plant_units.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/settings.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(Typography, NumbersMayComeFromAnyKeyboardOrPage) {
  EXPECT_EQ(parse_number("\u22123.25"), -3.25);
  EXPECT_EQ(parse_number("１２．５"), 12.5);
  EXPECT_EQ(parse_quantity<Bytes>("8\u00A0GiB"), 8 * kGibibyte);
  EXPECT_EQ(parse_temperature("\u22125\u202F°C").celsius, -5);
  EXPECT_TRUE(testing::refuses([] { parse_number("+-3"); }, "not a number"));
  EXPECT_TRUE(testing::refuses([] { parse_number("10²"); }, "not a plain number"));
  EXPECT_TRUE(testing::refuses([] { parse_number("-0,125"); }, "not a plain number"));
}

TEST(Typography, SettingsMayBePasted) {
  for (const char* text : {"```toml\nsize = \"8GiB\"\n```", "a = 1\rsize = \"8GiB\"\r",
                           "\r\nsize\u00A0=\u00A0\"8GiB\"", "\nsize = “8GiB”"}) {
    const Settings file = Settings::parse(text, "a.toml");
    EXPECT_EQ(file.text("size"), "8GiB") << text;
    EXPECT_EQ(file.where("size"), "a.toml:2: size") << text;
  }
}

TEST(Typography, QuotedProseIsLeftAlone) {
  const Settings file = Settings::parse("a = \"the “old” hall\"\nb = \"\"\"\n“new”\n```\n\"\"\"", "a.toml");
  EXPECT_EQ(file.text("a"), "the “old” hall");
  EXPECT_EQ(file.text("b"), "“new”\n```\n");
}

TEST(Quote, GivesValidUtf8WhateverItIsGiven) {
  EXPECT_EQ(quote("30\xB0 \x1b é"), "'30\\xb0 \\x1b é'");
  const std::string opening(159, 'a');
  EXPECT_EQ(quote(opening + "éé"), "'" + opening + "é...'");
}

}  // namespace
}  // namespace racktwin
