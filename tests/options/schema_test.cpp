#include "racktwin/options/schema.hpp"

#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

struct Order {
  std::string dish;
  int portions = 2;
  std::optional<Seconds> within;
  std::vector<std::string> sides;
  bool is_to_go = false;
  std::string address;
  std::string list;
};

void declare(Schema& schema, Order& order) {
  schema.about("Order a dish", "racktwin order soup");
  schema.text("DISH", "", "What to eat", order.dish).required({"--list"});
  schema.count("--portions", "How many", order.portions, 1, 9);
  schema.add("--within", "TIME", "How soon", order.within, parse_positive<Seconds>);
  schema.text("--side", "NAME", "Repeatable", order.sides);
  schema.toggle("--to-go", "Take it away", order.is_to_go).excludes({"--side"});
  schema.text("--street-address", "TEXT", "Where to", order.address).needs({"--to-go"});
  schema.text("--list", "FILE", "Of orders", order.list).alone({"--within"});
}

Order order_of(const std::vector<Given>& given) {
  Order order;
  Schema schema;
  declare(schema, order);
  schema.accept_config();
  schema.read(given);
  return order;
}

TEST(Schema, TakesAnySpellingAndTheLastValue) {
  const Order order = order_of({{"dish", "soup"},
                                {"--portions", "3"},
                                {"PORTIONS", "4"},
                                {"to_go", "true"},
                                {"Street_Address", "1 Main"}});
  EXPECT_EQ(order.dish, "soup");
  EXPECT_EQ(order.portions, 4);
  EXPECT_EQ(order.address, "1 Main");
}

TEST(Schema, WritesBackOnlyWhatDiffersFromTheDefaults) {
  EXPECT_EQ(arguments_of({"order"}, Order{"soup"}, declare), (Arguments{"order", "soup"}));
  EXPECT_EQ(arguments_of({}, Order{"soup", 1, Seconds(0.25), {"rice", "tea"}, true}, declare),
            (Arguments{"soup", "--portions", "1", "--within", "0.25s", "--side", "rice", "--side", "tea",
                       "--to-go"}));
}

TEST(Schema, HelpGivesTheFieldsOwnDefault) {
  Order order{.portions = 7};
  Schema schema;
  declare(schema, order);
  EXPECT_EQ(schema.find("portions")->full_help(), "How many (default 7)");
  EXPECT_EQ(schema.find("within")->full_help(), "How soon");
}

TEST(Schema, WhatIsGivenWinsOverAConfigFile) {
  const testing::ScratchFolder folder;
  const std::string path =
      folder.write("order.toml", "dish = \"soup\"\nportions = 5\nside = [\"rice\", \"tea\"]\n");
  const Order order = order_of({{"config", path}, {"portions", "1"}});
  EXPECT_EQ(order.portions, 1);
  EXPECT_EQ(order.sides, (std::vector<std::string>{"rice", "tea"}));
  EXPECT_TRUE(refuses(
      [&] { order_of({{"config", folder.write("a.toml", "dish = \"x\"\nportions = 50\n")}}); }, "a.toml:2"));
  EXPECT_TRUE(refuses([&] { order_of({{"config", folder.write("b.toml", "dish = \"x\"\nportion = 1\n")}}); },
                      "b.toml:2"));
}

TEST(Schema, RefusesWhatWouldBeIgnored) {
  const Given soup{"dish", "soup"};
  EXPECT_TRUE(refuses([] { order_of({}); }, "DISH is missing"));
  EXPECT_TRUE(refuses([] { order_of({{"list", ""}}); }, "DISH is missing"));
  EXPECT_TRUE(refuses([&] { order_of({soup, {"portion", "1"}}); }, "did you mean --portions?"));
  EXPECT_TRUE(refuses([&] { order_of({soup, {"street-address", "x"}}); }, "without --to-go"));
  EXPECT_TRUE(
      refuses([&] { order_of({soup, {"street-address", "x"}, {"to-go", "false"}}); }, "without --to-go"));
  EXPECT_TRUE(refuses([&] { order_of({soup, {"to-go", "true"}, {"side", "x"}}); }, "cannot go with --side"));
  EXPECT_TRUE(refuses([&] { order_of({soup, {"list", "x"}}); }, "DISH has no effect with --list"));
  EXPECT_EQ(order_of({{"list", "x"}, {"within", "2s"}}).within, Seconds(2));
}

TEST(Schema, AnErrorNamesItsOption) {
  EXPECT_EQ(keyword_of(option_of("--max-pp: 0 is out of range")), "max_pp");
  EXPECT_EQ(option_of("runs.csv:2: isl: 0 is out of range"), "");
}

}  // namespace
}  // namespace racktwin
