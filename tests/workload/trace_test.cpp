#include "racktwin/workload/trace/trace.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "racktwin/core/random.hpp"
#include "read_trace.hpp"

namespace racktwin {
namespace {

using testing::read;
using testing::Read;
using testing::refused;
using testing::Times;

std::string with_times(const std::vector<std::string>& times) {
  std::string text = "time_s,input,output\n";
  for (const std::string& time : times) text += time + ",1,1\n";
  return text;
}

TEST(Trace, OneTraceSavedInManyWays) {
  for (const char* text :
       {"timestamp_s,input_tokens,output_tokens\n10,1024,5\n11.5,7,8\n",
        ("\uFEFFMonday's traffic\r\n\r\nArrival Time (s);Prompt Tokens;Completion "
         "Tokens\r\n11,5;7;8\r\n;;\r\n10;1.024;5"),
        "osl\tisl\tArrival (ms)\n5\t1024.0\t0\n8\t7\t1500",
        "ts,in,out\n1700000000000000000,1024,5\n1700000001500000000,7,8",
        "date,time,in,out\n31.12.2023,23:59:59,1024,5\n01.01.2024,00:00:00.5,7,8",
        "time,in,out\n2024-03-31T01:59:59+01:00,1024,5\n2024-03-31T03:00:00.5+02:00,7,8",
        R"([{"t_s": 0, "in": 1024, "out": 5}, {"Out": "8", "t_s": 1.5, "in": 7},])",
        ("[\n {\n \"t_s\": 0, \"x\": [{\"in\": \"}\\\"\"}],\n \"in\": 1024, \"out\": 5\n },\n {\"t_s\": "
         "1.5,\n\"in\": 7, \"out\": 8}\n]"),
        R"({"t_s": 0, "in": 1024, "out": 5, "latency": NaN, "prompt_text": "cut \ud83d", "x": {"y": {}}}
           {
             "t_s": 1.5, "in": 7, "out": 8,
           })",
        R"({"input_toks": 1024, "output_toks": 5, "arrival_time_ns": 0}
           {"input_toks": 7, "output_toks": 8, "arrival_time_ns": 1500000000})",
        R"({"created": 1700000000, "usage": {"prompt_tokens": 1024, "completion_tokens": 5}}
           {"created": 1700000001.5, "usage": {"prompt_tokens": 7, "completion_tokens": 8}})"}) {
    const Read result = read(text);
    EXPECT_EQ(result.text, "0:1024:5 1.5:7:8 ") << text;
    EXPECT_EQ(result.summary.rows, 2) << text;
  }
}

TEST(Trace, ColumnsAndUnitsCanBeNamed) {
  const std::string text = "a,b,c\n0,1,2\n500,3,4";
  EXPECT_TRUE(refused(text, "--columns"));
  EXPECT_TRUE(refused(text, "no column is named 'x'", {.columns = "time=x,input=b,output=c"}));
  EXPECT_TRUE(refused(text, "--columns: unknown field", {.columns = "tim=a"}));
  EXPECT_EQ(read(text, {.columns = "time=a,input=c,output=b", .time_unit = kMillisecond}).text,
            "0:2:1 0.5:4:3 ");
}

TEST(Trace, AnOpenUnitIsAskedForWhereItMatters) {
  const std::string bare = "timestamp,input_length,output_length\n0,1,1\n500,1,1";
  EXPECT_TRUE(refused(bare, "'timestamp' runs from 0 to 500 in no stated unit; give --time-unit"));
  EXPECT_EQ(read(bare, {.time_unit = kSecond}).times, (Times{0, 500}));
  EXPECT_EQ(read(bare, {.request_rate = PerSecond(1)}).times.size(), 2);
  EXPECT_EQ(read("time,in,out\n7,1,1\n7,1,1").times, (Times{0, 0}));
  EXPECT_TRUE(refused("time,in,out\n45000.5,1,1\n45000.75,1,1", "d for a spreadsheet's dates"));
  const auto mooncake = [](const char* time) {
    return fmt::format(R"({{"timestamp": 0, "input_length": 9, "output_length": 2}}
                          {{"timestamp": {}, "input_length": 7, "output_length": 3}})",
                       time);
  };
  EXPECT_EQ(read(mooncake("2500")).times, (Times{0, 2.5}));
  EXPECT_TRUE(refused(mooncake("2.5"), "--time-unit"));
}

TEST(Trace, BadRowsAreCountedByReason) {
  const Read result = read(
      "time,in,out\n1700000000,1,1\n1700000001,1,0\n1,2,0\n1,-1,1\n1,,1\n1,x,1\n1,1.5,1\n1,100000001,1\n"
      ",1,1\n#N/A,1,1\nsoon,1,1\n-1,1,1\n1,1,1,1\n0,1,1\n");
  EXPECT_EQ(result.text, "0:1:1 ");
  EXPECT_EQ(result.summary.rows, 14);
  EXPECT_EQ(result.summary.skipped_rows(), 13);
  EXPECT_EQ(result.summary.skipped.size(), 11);
  EXPECT_EQ(result.summary.skipped[0].reason, "output length is zero");
  EXPECT_EQ(result.summary.skipped[0].count, 2);
  EXPECT_TRUE(result.summary.skipped[0].first.ends_with("trace:3"));
  const Read json = read(
      "{\"in\":1,\"out\":1}\n{\"t\":1,\"in\":2,\"out\":3}\n{\"t\":2,\"in\n{\"t\":2,\"in\":null,\"out\":3}");
  EXPECT_EQ(json.text, "0:2:3 ");
  EXPECT_EQ(json.summary.skipped.size(), 3);
}

TEST(Trace, FilesWithNothingUsableAreRefused) {
  EXPECT_TRUE(refused("\n", "is empty"));
  EXPECT_TRUE(refused("[]", "no JSON object"));
  EXPECT_TRUE(refused(R"([{"t":1,"in":2,"out":3},)", "never closed"));
  EXPECT_TRUE(refused("[\n{\"t\":1,\n\"in\":2", "trace:2: this object is never closed"));
  EXPECT_TRUE(refused("[\n{\"t\":1,\n\"in\":2 \"out\":3}]", "trace:3: not valid JSON"));
  EXPECT_TRUE(refused("[{\"t\":" + std::string(100'000, '['), "too large"));
  EXPECT_TRUE(refused(with_times({}), "no rows"));
  EXPECT_TRUE(refused(with_times({"15:46.7"}), "trace:2: time is unreadable"));
  EXPECT_TRUE(refused(with_times({"5", "1700000000"}), "ten years"));
  EXPECT_TRUE(refused(with_times({"1e300"}), "too large"));
  EXPECT_TRUE(refused(with_times({"5", "2024-01-01"}), "not written like"));
  EXPECT_TRUE(refused(with_times({"23:59:59", "00:00:01"}), "midnight"));
}

TEST(Trace, DayAndMonthAreSettledOrAskedFor) {
  EXPECT_EQ(read(with_times({"01/02/2024 10:00", "01/02/2024 10:01"})).times, (Times{0, 60}));
  EXPECT_EQ(read(with_times({"01/02/2024", "02/02/2024", "13/02/2024"})).times,
            (Times{0, 86400, 12 * 86400}));
  const std::string ambiguous = with_times({"01/02/2024", "02/02/2024"});
  EXPECT_TRUE(refused(ambiguous, "--date-order"));
  EXPECT_EQ(read(ambiguous, {.date_order = DateOrder::mdy}).times, (Times{0, 31 * 86400}));
  EXPECT_TRUE(refused(with_times({"13/02/2024", "02/14/2024"}), "another order"));
}

TEST(Trace, AnyOrderOfRowsGivesTheStablySortedResult) {
  Random random(1, "rows");
  std::vector<std::pair<int, int>> rows;
  for (int row = 1; row <= 6000; ++row) rows.emplace_back(random.between(0, 500), row);
  const auto file = [&] {
    std::string text = "time_s,in,out,hash_ids\n";
    for (const auto& [time, id] : rows) text += fmt::format("{},32,{},{} {}\n", time, id, time, id);
    return text;
  };
  const std::string shuffled = file();
  std::ranges::sort(rows);
  const Read expected = read(file());
  for (std::size_t at = 0; at < rows.size(); ++at) ASSERT_EQ(expected.arrivals[at].output, rows[at].second);
  for (const std::string& text : {shuffled, file()}) {
    for (const Bytes memory : {kKibibyte, kMebibyte}) {
      const Read result = read(text, {.sort_memory = memory});
      EXPECT_TRUE(result.text == expected.text);
      EXPECT_TRUE(
          std::ranges::equal(result.arrivals, expected.arrivals, {}, &Arrival::blocks, &Arrival::blocks));
    }
  }
}

TEST(Trace, BlocksAreChainedAndTheirSizeFound) {
  const std::string text = "t_s,in,out,hash_ids\n0,190,1,\"[1, 2, 3]\"\n1,150,1,1.0 9 3\n2,64,1,";
  const Read result = read(text);
  const auto& arrivals = result.arrivals;
  EXPECT_EQ(arrivals[0].block_tokens, 64);
  EXPECT_EQ(arrivals[0].blocks[0], arrivals[1].blocks[0]);
  EXPECT_NE(arrivals[0].blocks[2], arrivals[1].blocks[2]);
  EXPECT_TRUE(arrivals[2].blocks.empty());
  const std::string heads = "t_s,in,out,hash_ids\n0,100,1,a9\n1,100,1,a9";
  EXPECT_TRUE(refused(heads, "--block-size"));
  const Read padded = read(heads, {.block_size = 50});
  EXPECT_EQ(padded.arrivals[0].blocks.at(0), padded.arrivals[1].blocks.at(0));
  EXPECT_NE(padded.arrivals[0].blocks.at(1), padded.arrivals[1].blocks.at(1));
}

TEST(Trace, ACoarseClocksRequestsAreSpreadAndBurstsAreNot) {
  const auto opening = [](int ticks, double gap, int each, const TraceOptions& options = {}) {
    std::string text = "time_s,input,output\n";
    for (int request = 0; request < ticks * each; ++request) {
      const int tick = request / each;
      text += fmt::format("{},10,10\n", tick * gap);
    }
    Times times = read(text, options).times;
    EXPECT_EQ(times.back(), (ticks - 1) * gap);
    times.resize(5);
    return times;
  };
  EXPECT_EQ(opening(200, 1, 4), (Times{0, 0.25, 0.5, 0.75, 1}));
  EXPECT_EQ(opening(200, 60, 4), (Times{0, 15, 30, 45, 60}));
  EXPECT_EQ(opening(200, 1, 4, {.timing = TraceTiming::recorded}), (Times{0, 0, 0, 0, 1}));
  EXPECT_EQ(opening(20, 1, 4), (Times{0, 0, 0, 0, 1}));
  EXPECT_EQ(opening(200, 30, 4), (Times{0, 0, 0, 0, 30}));
  EXPECT_EQ(opening(200, 0.5, 4), (Times{0, 0, 0, 0, 0.5}));
}

TEST(Trace, WindowSpeedupAndSpread) {
  const std::string text = with_times({"100", "100", "103", "103", "103", "106", "200", "200"});
  const Read window = read(text, {.speedup = 2, .from = Seconds(1), .until = Seconds(100)});
  EXPECT_EQ(window.times, (Times{0, 0, 0, 1.5}));
  EXPECT_EQ(window.summary.outside_window, 4);
  EXPECT_EQ(window.summary.duration, Seconds(3));
  EXPECT_EQ(read(text, {.spread = true}).times, (Times{0, 1.5, 3, 4, 5, 6, 100, 101.5}));
  EXPECT_TRUE(refused(text, "--from", {.from = kHour}));
  EXPECT_TRUE(refused(text, "--speedup", {.speedup = 0}));
  EXPECT_TRUE(refused(text, "--request-rate", {.burstiness = 2}));
}

// A gamma of shape k has a squared coefficient of variation of 1 / k.
TEST(Trace, DrawnGapsHaveTheGammaMeanAndVariance) {
  constexpr int kGaps = 20'000;
  std::string text = "in,out\n";
  for (int row = 0; row <= kGaps; ++row) text += "1,1\n";
  for (const double burstiness : {0.25, 1.0, 4.0}) {
    const Times times = read(text, {.request_rate = PerSecond(5), .burstiness = burstiness}).times;
    double squares = 0;
    for (int at = 0; at < kGaps; ++at) squares += std::pow(5 * (times[at + 1] - times[at]) - 1, 2);
    EXPECT_NEAR(5 * times.back() / kGaps, 1, 0.05);
    EXPECT_NEAR(squares / kGaps * burstiness, 1, 0.12);
  }
}

}  // namespace
}  // namespace racktwin
