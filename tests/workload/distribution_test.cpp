#include <numeric>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/workload/fit/percentiles.hpp"
#include "racktwin/workload/sessions.hpp"
#include "racktwin/workload/workload_file.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

TEST(Percentiles, AreJoinedByStraightLines) {
  const LengthRange range = parse_length_range("0%:10, 50%:200, 100%:9k");
  EXPECT_EQ(range.least, 10);
  EXPECT_EQ(range.most, 9000);
  EXPECT_DOUBLE_EQ(range.quantile(0.25), 105);
  EXPECT_DOUBLE_EQ(range.quantile(0.75), 4600);
  EXPECT_NEAR(range.mean(), (105 + 4600) / 2.0, 0.5);
  EXPECT_EQ(parse_length_range("0%:1,75%:1,75%:5,100%:5").mean(), 2);
  EXPECT_NEAR(parse_pause("0%:0s,50%:500ms,100%:1min").mean / kSecond, (0.25 + 30.25) / 2, 1e-9);
}

TEST(Percentiles, ThatFallOrLeaveAGapAreRefused) {
  for (const char* text : {"50%:5", "0%:5,90%:9", "10%:5,100%:9", "0%:9,100%:5", "0%:1,60%:2,50%:3,100%:4",
                           "0%:0,100%:4", "0%:1:2,100%:4", "0%,100%", "0%:1,,100%:4", "0%:1,101%:4"})
    EXPECT_THROW(parse_length_range(text), InputError) << text;
  EXPECT_THROW(parse_pause("0%:1,100%:4"), InputError);
}

TEST(Percentiles, ALogNormalOfPausesTakesUnits) {
  // exp(mu + sigma^2 / 2), where sigma = ln(3) / 1.2816
  EXPECT_NEAR(parse_pause("p50=20s,p90=1min").mean / kSecond, 28.88, 0.1);
  EXPECT_THROW(parse_pause("p50=20,p90=60"), InputError);
}

TEST(Percentiles, AFittedTableKeepsTheMeanOfALongTailAndOfSmallCounts) {
  Random random(1, "tables");
  for (const double median : {1.0, 3.0, 200.0, 100'000.0}) {
    std::vector<double> lengths(20'000);
    for (double& length : lengths) length = std::ceil(median * std::exp(1.5 * random.normal()));
    const LengthRange table = length_table(lengths);
    double sum = 0;
    for (int at = 0; at < 20'000; ++at) sum += std::round(table.quantile((at + 0.5) / 20'000));
    EXPECT_NEAR(sum / std::reduce(lengths.begin(), lengths.end()), 1, 0.015) << median;
    EXPECT_NEAR(table.quantile(0.5), quantile(lengths, 0.5), 1 + 0.01 * median);
  }
}

TEST(Columns, AreDrawnFromAsTheyStand) {
  const testing::ScratchFolder folder;
  const std::string path =
      folder.write("runs.csv",
                   "name;Output tokens;Wait "
                   "ms;gap\na;100;500;1\nb;;1500;2\nc;0;;3\nd;400;;4\ne;100;;5\nTotal;600;2000;15\n");
  const LengthRange range = parse_length_range(path + ":output_tokens");
  EXPECT_EQ(range.mean(), 200);
  Random random(1, "columns");
  for (int draws = 0; draws < 100; ++draws) {
    const int length = range.draw(random);
    EXPECT_TRUE(length == 100 || length == 400) << length;
  }
  EXPECT_NEAR(parse_pause(path + ":wait_ms").mean / kSecond, 1, 1e-9);
  EXPECT_TRUE(refuses([&] { parse_pause(path + ":gap"); }, "the unit is not stated"));
  EXPECT_TRUE(refuses([&] { parse_length_range(path + ":name"); }, "runs.csv:2"));
  EXPECT_TRUE(refuses([&] { parse_length_range(path + ":isl"); }, "isl"));
}

std::vector<Turn> first_session_of(const std::string& keys) {
  const testing::ScratchFolder folder;
  const Sessions all(
      load_workload(folder.write("load.toml", "isl = 1000\nosl = 100\nturn_tokens = 50\n" + keys)),
      kLongestSequence);
  return {all[0].begin(), all[0].end()};
}

TEST(WorkloadFile, AHistoryKeepsItsShareOfEachAnswer) {
  const std::vector<Turn> turns = first_session_of("turns = 2\nanswer_reuse = '20%'");
  EXPECT_EQ(turns.at(1).reused, 1020);
  EXPECT_EQ(turns.at(1).input, 1070);
}

TEST(WorkloadFile, AnEditKeepsTheLengthAndLosesTheCache) {
  const std::vector<Turn> turns =
      first_session_of("turns = 2\nedit_rate = 1\nrewrite_reuse = 0.25\nedit_delay = '0%:1h,100%:1h'");
  EXPECT_EQ(turns.at(1).input, 1150);
  EXPECT_EQ(turns.at(1).reused, 250);
  EXPECT_EQ(turns.at(1).pause, 3600 * kSecond);
}

TEST(WorkloadFile, OnlyLongPromptsAreCompacted) {
  std::vector<int> inputs;
  for (const Turn& turn :
       first_session_of("turns = 5\ncompaction_rate = 1\ncompaction_from = 1200\ncompacted_tokens = 400"))
    inputs.push_back(turn.input);
  EXPECT_EQ(inputs, (std::vector{1000, 1150, 1300, 400, 550}));
}

TEST(WorkloadFile, ShortPromptsHaveAGrowthOfTheirOwn) {
  const std::vector<Turn> turns = first_session_of("turns = 3\nearly_until = 1500\nearly_turn_tokens = 900");
  EXPECT_EQ(turns.at(1).input, 2000);
  EXPECT_EQ(turns.at(2).input, 2150);
}

TEST(WorkloadFile, ASessionEndsAtItsOwnLimit) {
  EXPECT_EQ(first_session_of("turns = 9\nmax_prompt = 1300").size(), 3U);
  EXPECT_TRUE(refuses([] { first_session_of("max_prompt = 999"); }, "max_prompt"));
}

TEST(WorkloadFile, ACorrelationGivesLongFirstPromptsToShortSessions) {
  const testing::ScratchFolder folder;
  const Sessions all(load_workload(folder.write("load.toml",
                                                "isl = '1:1000'\nosl = 1\nturn_tokens = 1\nturns = '1:10'\n"
                                                "turns_correlation = -1")),
                     kLongestSequence);
  for (std::size_t at = 0; at < all.size(); ++at)
    ASSERT_NEAR(all[at].front().input, 1050 - 100 * static_cast<double>(all[at].size()), 51);
}

}  // namespace
}  // namespace racktwin
