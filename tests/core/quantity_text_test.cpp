#include "racktwin/core/quantity_text.hpp"

#include <type_traits>

#include "racktwin/core/text.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

static_assert(!std::is_convertible_v<double, Seconds>);
static_assert(!std::is_invocable_v<std::plus<>, Seconds, Bytes>);
static_assert(std::is_same_v<decltype(Bytes() / BytesPerSecond()), Seconds>);
static_assert(std::is_same_v<decltype(Watts() * Seconds()), Joules>);
static_assert(std::is_same_v<decltype(Seconds() / Seconds()), double>);

TEST(QuantityText, ReadsUnits) {
  EXPECT_DOUBLE_EQ(parse_quantity<Seconds>("20ms").value(), 0.02);
  EXPECT_DOUBLE_EQ(parse_quantity<Seconds>(" 1.5 MIN ").value(), 90);
  EXPECT_DOUBLE_EQ(parse_quantity<Bytes>("189,471 MiB").value(), 189471.0 * 1048576);
  EXPECT_DOUBLE_EQ(parse_quantity<BytesPerSecond>("400Gb/s").value(), 50e9);
  EXPECT_DOUBLE_EQ(parse_quantity<BytesPerSecond>("400GB/s").value(), 400e9);
  EXPECT_DOUBLE_EQ(parse_quantity<PerSecond>("120/min").value(), 2);
}

TEST(QuantityText, RefusesWhatIsBareOrAmbiguous) {
  EXPECT_TRUE(refuses([] { parse_quantity<Seconds>("20"); }, "no unit"));
  EXPECT_TRUE(refuses([] { parse_quantity<Seconds>("-1ms"); }, "negative"));
  EXPECT_TRUE(refuses([] { parse_quantity<Seconds>("nans"); }, "not a number"));
  EXPECT_TRUE(refuses([] { parse_quantity<Seconds>("1,5s"); }, "unit"));
  EXPECT_TRUE(refuses([] { parse_quantity<BytesPerSecond>("400gb/s"); }, "ambiguous"));
  EXPECT_TRUE(refuses([] { parse_positive<Watts>("0W"); }, "above zero"));
}

TEST(QuantityText, CountsFollowVllm) {
  EXPECT_EQ(parse_count("8k", 1, 1'000'000'000), 8000);
  EXPECT_EQ(parse_count("8K", 1, 1'000'000'000), 8192);
  EXPECT_EQ(parse_count("25.6k", 1, 1'000'000'000), 25'600);
  EXPECT_EQ(parse_count("1M", 1, 1'000'000'000), 1'048'576);
  EXPECT_TRUE(refuses([] { parse_count("1.5", 1, 10); }, "whole"));
  EXPECT_TRUE(refuses([] { parse_count("1e300", 1, 10); }, "out of range"));
}

TEST(QuantityText, ShowsThreeDigits) {
  EXPECT_EQ(show(Seconds(0.01934)), "19.3 ms");
  EXPECT_EQ(show(Seconds(0.99999)), "1 s");
  EXPECT_EQ(show(Bytes(198.7e9)), "199 GB");
  EXPECT_EQ(show(-1234567.0), "-1,234,567");
}

TEST(Names, ForgiveCaseAndDashesAndSuggestTheNearest) {
  const std::vector<std::string> names = {"gb200-nvl72", "hgx-b200"};
  EXPECT_EQ(find_name("system", "HGX_B200", names), 1);
  EXPECT_TRUE(refuses([&] { find_name("system", "gb200-nvl7", names); }, "did you mean gb200-nvl72?"));
  EXPECT_TRUE(refuses([&] { find_name("system", "a\nb", names); }, "a\\x0ab"));
}

}  // namespace
}  // namespace racktwin
