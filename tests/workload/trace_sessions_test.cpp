#include <algorithm>
#include <map>

#include "racktwin/core/random.hpp"
#include "read_trace.hpp"

namespace racktwin {
namespace {

using testing::read;
using testing::Read;
using testing::refused;
using testing::Times;
using Tokens = std::vector<int>;

constexpr TraceTiming kSessions = TraceTiming::sessions;

// "session@time+pause=reused " for each
std::string turns_of(const Read& read) {
  std::string text;
  for (const Arrival& each : read.arrivals) {
    text += fmt::format("{}{}@{}{}{} ", each.is_subagent ? "sub" : "",
                        each.session ? std::to_string(*each.session) : "", each.time / kSecond,
                        each.pause ? fmt::format("+{}", *each.pause / kSecond) : "",
                        each.reused ? fmt::format("={}", *each.reused) : "");
  }
  return text;
}

// The leading tokens of each prompt that an endless cache of earlier prompts holds.
Tokens endless_hits(const Read& read) {
  Tokens hits;
  std::map<std::uint64_t, int> held;
  for (const Arrival& each : read.arrivals) {
    int hit = 0;
    for (int block = 0; block < std::ssize(each.blocks); ++block) {
      int& end = held[each.blocks[block]];
      if (hit == each.tokens_in(block)) hit = std::max(hit, std::min(end, each.tokens_in(block + 1)));
      end = std::max(end, each.tokens_in(block + 1));
    }
    hits.push_back(each.block_ends.empty() ? hit : std::min(hit, each.reused.value()));
  }
  return hits;
}

const std::string kChats =
    "time_s,session_id,isl,osl,latency_ms\n"
    "15,b,60,10,0\n10,a,100,10,2000\n11,b,50,20,1000\n12,,5,5,1\n20,a,130,10,500\n30,a,40,10,0\n";

TEST(TraceSessions, TurnsKeepTheirTimesOrWaitForTheOneBefore) {
  const Read recorded = read(kChats);
  EXPECT_EQ(turns_of(recorded), "0@0=0 1@1=0 @2 1@5=50 0@10=110 0@20=0 ");
  EXPECT_EQ(endless_hits(recorded), (Tokens{0, 0, 0, 50, 100, 0}));
  EXPECT_EQ(recorded.summary.sessions, 2);
  EXPECT_TRUE(recorded.summary.has_starts);
  for (const Bytes memory : {kByte, kMebibyte}) {
    EXPECT_EQ(turns_of(read(kChats, {.timing = kSessions, .sort_memory = memory})),
              "0@0=0 0@10+8=110 0@20+9.5=0 1@1=0 1@5+3=50 @2 ");
  }
  EXPECT_EQ(read("t_s,in,out\n0,1,1", {.timing = kSessions}).summary.sessions, 0);
  EXPECT_EQ(
      turns_of(read("t_s,who,wait_s,in,out\n0,x,,1,1\n9,x,4,2,1", {.columns = "session=who,pause=wait_s"})),
      "0@0=0 0@9+4=2 ");
  EXPECT_TRUE(refused("t_s,wait_s,in,out\n0,1,1,1", "session=NAME", {.columns = "pause=wait_s"}));
}

TEST(TraceSessions, AWindowCutsSessionsAndASpeedupShortensPauses) {
  const Read window =
      read(kChats, {.speedup = 2, .from = Seconds(1), .until = Seconds(20), .timing = kSessions});
  EXPECT_EQ(turns_of(window), "0@0=0 0@2+1.5=50 @0.5 1@4.5=0 ");
  EXPECT_EQ(window.summary.outside_window, 2);
}

TEST(TraceSessions, StatedReuseAndSkippedTurns) {
  const std::string text =
      "session,time_s,isl,osl,think_s,api_s,reusable_tokens\n"
      "x,0,1000,50,0,2,0\nx,10,1100,0,8,,960\nx,13,1200,30,3,1,1088\nx,20,900,10,,1,640\n"
      "y,0,500,0,0,,0\ny,4,500,10,4,1,448\n";
  const Read result = read(text);
  EXPECT_EQ(turns_of(result), "0@0=0 0@13+11=1050 0@20+6=640 1@4=0 ");
  EXPECT_FALSE(result.summary.has_starts);
  const Read drawn = read(text, {.request_rate = PerSecond(0.001)});
  EXPECT_TRUE(drawn.summary.has_starts);
  EXPECT_TRUE(turns_of(drawn).starts_with("0@0=0 0@13+11=1050 0@20+6=640 1@"));
  EXPECT_GT(drawn.times.back(), 20);
}

TEST(TraceSessions, APauseNeedsAUnit) {
  const std::string text = "time,session,in,out,think_time\n2026-01-05,a,1,1,0\n2026-01-06,a,2,1,30";
  EXPECT_TRUE(refused(text, "'think_time' is in no stated unit; give --time-unit"));
  EXPECT_EQ(turns_of(read(text, {.time_unit = kSecond})), "0@0=0 0@86400+30=2 ");
  EXPECT_EQ(turns_of(read(text, {.timing = TraceTiming::recorded})), "0@0=0 0@86400=2 ");
  EXPECT_TRUE(refused("t_s,session,in,out,think_s\n0,a,1,1,0\n1,a,1,1,1e300", "ten years"));
}

TEST(TraceSessions, AiperfTurnsAddToTheirHistory) {
  const std::string text = R"({"session_id": 7, "timestamp": 500, "input_length": 600, "output_length": 40}
    {"session_id": 8, "timestamp": 0, "input_length": 10, "output_length": 5}
    {"session_id": 7, "delay": 4000, "input_length": 60, "output_length": 20}
    {"session_id": 8, "delay": 250, "input_length": 1, "output_length": 5}
    {"session_id": 7, "input_length": 80, "output_length": 1})";
  const Read result = read(text);
  EXPECT_EQ(result.text, "0:10:5 0.25:16:5 0.5:600:40 4.5:700:20 4.5:800:1 ");
  EXPECT_EQ(turns_of(result), "0@0=0 0@0.25+0.25=15 1@0.5=0 1@4.5+4=640 1@4.5+0=720 ");
  EXPECT_EQ(read(text, {.from = kSecond}).text, "0:700:20 0:800:1 ");

  const auto with_ids = [](const char* mode) {
    return read(fmt::format(
        R"({{"session_id": 1, "timestamp": 0, "input_length": 600, "output_length": 500, "hash_ids": [1, 2]{0}}}
      {{"session_id": 1, "delay": 9, "input_length": 900, "output_length": 9, "hash_ids": [1, 3]{0}}}
      {{"session_id": 1, "delay": 9, "input_length": 1000, "output_length": 9, "hash_ids": [1, 4]{0}}}
      {{"session_id": 2, "timestamp": 99, "input_length": 700, "output_length": 9, "hash_ids": [1, 5]{0}}})",
        mode));
  };
  EXPECT_EQ(with_ids("").text, "0:600:500 0.009:2000:9 0.018:3009:9 0.099:700:9 ");
  EXPECT_EQ(endless_hits(with_ids("")), (Tokens{0, 512, 1536, 512}));
  EXPECT_EQ(with_ids(R"(, "context_mode": "message_array_with_responses")").text,
            "0:600:500 0.009:900:9 0.018:1000:9 0.099:700:9 ");
}

TEST(TraceSessions, AiperfRecords) {
  const auto record = [](int second, int input) {
    return fmt::format(
        R"({{"metadata": {{"conversation_id": "c", "request_start_ns": 180000000{}000000000}}, "metrics": {{)"
        R"("input_sequence_length": {{"value": {}, "unit": "tokens"}}, "output_sequence_length": {{"value": 5}}, )"
        R"("request_latency": {{"value": 500.0, "unit": "ms"}}}}, "error": null}})"
        "\n",
        second, input);
  };
  const Read result = read(record(0, 10) +
                               R"({"metrics": {}, "error": {"code": 500}})"
                               "\n" +
                               record(2, 30),
                           {.timing = kSessions});
  EXPECT_EQ(result.text, "0:10:5 2:30:5 ");
  EXPECT_EQ(turns_of(result), "0@0=0 0@2+1.5=15 ");
  EXPECT_EQ(result.summary.skipped_rows(), 1);
}

TEST(TraceSessions, BailianChainsItsTurnsInAnyOrderOfRows) {
  std::vector<std::string> rows;
  for (const auto& [id, parent, input, ids] :
       {std::tuple(0, -1, 20, "1,2"), std::tuple(1, -1, 16, "1"), std::tuple(2, 0, 40, "1,3,4"),
        std::tuple(3, 2, 48, "1,5,6")}) {
    rows.push_back(fmt::format(
        R"({{"chat_id": {0}, "parent_chat_id": {1}, "timestamp": {0}, "input_length": {2}, "output_length": 4, "hash_ids": [{3}]}})"
        "\n",
        id, parent, input, ids));
  }
  do {
    ASSERT_EQ(turns_of(read(rows[0] + rows[1] + rows[2] + rows[3])), "0@0=0 1@1=0 0@2=24 0@3=0 ");
  } while (std::ranges::next_permutation(rows).found);
}

TEST(TraceSessions, WholeSessionsHoldTheirRequestsAndSubagents) {
  const auto session = [](const char* scope, int subagent_time, const char* line_end) {
    return fmt::format(
        R"({{"id": "s", "block_size": 64, "requests": [{2})"
        R"({{"t": 0.0, "in": 140, "out": 10, "hash_ids": [1, 2], "api_time": 2, "think_time": 0}},{2})"
        R"({{"t": 3, "type": "subagent", "requests": [{{"t": {1}, "in": 70, "out": 5, "hash_ids": [1]}}], "x": {{"t": 1}}}},{2})"
        R"({{"t": 9, "in": 200, "out": 10, "hash_ids": [1, 2, 3], "think_time": 6.5}}], "hash_id_scope": "{0}"}})"
        "\n",
        scope, subagent_time, line_end);
  };
  for (const std::string& text : {session("local", 0, ""), session("local", 3, "\n")}) {
    const Read one = read(text);
    EXPECT_EQ(turns_of(one), "0@0=0 0@9+6.5=150 sub1@3=0 ");
    EXPECT_EQ(one.arrivals[0].blocks.size(), 2);
    EXPECT_TRUE(one.summary.has_starts);
    const Read two = read(fmt::format(R"({0}{{"block_size": 64, "requests": []}}{0})", text));
    EXPECT_EQ(endless_hits(two), (Tokens{0, 128, 0, 128, 64, 64}));
    EXPECT_FALSE(two.summary.has_starts);
    const Times drawn = read(text + text, {.request_rate = PerSecond(0.001)}).times;
    EXPECT_NEAR(drawn[5] - drawn[3], 3, 1e-6);
  }
  EXPECT_EQ(endless_hits(read(session("global", 0, "") + session("global", 0, "")))[2], 128);
}

TEST(TraceCachedTokens, EachProviderCountsThemItsOwnWay) {
  for (
      const char* text :
      {"t_s,input_tokens,cache_read_input_tokens,cache_creation_input_tokens,output_tokens\n0,4,0,2996,9\n1,"
       "0,2996,504,9\n2,1200,1024,,9",
       "t_s,input_tokens,cache_read_tokens,cache_write_tokens,output_tokens\n0,4,0,2996,9\n1,0,2996,504,9\n2,"
       "1200,1024,0,9",
       "t_s,prompt_tokens,cache_read_input_tokens,output_tokens\n0,3000,0,9\n1,3500,2996,9\n2,2224,1024,9",
       R"({"t_s": 0, "usage": {"input_tokens": 3000, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 9}}
           {"t_s": 1, "usage": {"input_tokens": 3500, "input_tokens_details": {"cached_tokens": 2996}, "output_tokens": 9}}
           {"t_s": 2, "usage": {"input_tokens": 2224, "input_tokens_details": {"cached_tokens": 1024}, "output_tokens": 9}})"}) {
    const Read result = read(text);
    EXPECT_EQ(result.text, "0:3000:9 1:3500:9 2:2224:9 ") << text;
    EXPECT_EQ(endless_hits(result), (Tokens{0, 2996, 1024})) << text;
  }
}

TEST(TraceCachedTokens, AnEndlessCacheFindsWhatWasReadAndCouldBe) {
  Random random(3, "log");
  std::string text = "t_s,prompt_tokens,cached_tokens,output_tokens\n";
  Tokens expected;
  for (int row = 0, longest = 0; row < 3000; ++row) {
    const int input = random.between(1, 2000 + 10 * row);
    const int cached = row % 5 == 1 ? 0 : random.between(0, input);
    text += fmt::format("{},{},{},1\n", row, input, cached);
    expected.push_back(std::min(cached, longest));
    longest = std::max(longest, input);
  }
  EXPECT_EQ(endless_hits(read(text)), expected);
}

TEST(TraceTotals, ARowOfTotalsBecomesItsRequests) {
  for (const char* text :
       {"start_time,end_time,num_model_requests,input_tokens,output_tokens\n1800000000,1800000060,300,1000,"
        "900\n1800000120,1800000180,2,300000000,0\n1800000180,1800000240,100,500000000,100",
        "time,requests,input_tokens,output_tokens\n2026-01-05 10:00,300,1000,900\n2026-01-05 "
        "10:03,100,500000000,100\n2026-01-05 10:04,1,5,1"}) {
    const Read result = read(text, {.until = Seconds(240)});
    EXPECT_EQ(result.summary.requests, 400);
    EXPECT_EQ(result.summary.input_tokens, 500'001'000);
    EXPECT_EQ(result.summary.output_tokens, 1000);
    EXPECT_NEAR(result.times[150], 30, 6);
    EXPECT_LT(result.times[299], 60);
    EXPECT_EQ(result.times[300], 180);
  }
  EXPECT_TRUE(refused("t_s,num_requests,in,out\n0,5,50,50", "add end_time"));
  EXPECT_TRUE(refused("t_s,num_requests,in,out\n0,2e7,1e9,1e9", "10,000,000 requests"));
}

TEST(SharedSessions, TheCodingAgentsLoad) {
  SKIP_WITHOUT_SHARED_DATA();
  const TraceSummary turns =
      TraceReader({.path = testing::shared_path("traces/coding_agent_turns.csv")}).summary();
  EXPECT_EQ(turns.rows, 48'658);
  EXPECT_EQ(turns.sessions, 710);
  EXPECT_FALSE(turns.has_starts);
  const Read whole =
      testing::read_file_as_trace({.path = testing::shared_path("traces/coding_agent_sessions.jsonl")});
  EXPECT_EQ(whole.summary.sessions, 21 + 2);
  // Counted from the file's ids with a trie for each session.
  std::int64_t hit_tokens = 0;
  for (const int tokens : endless_hits(whole)) hit_tokens += tokens;
  EXPECT_EQ(hit_tokens / 64, 390213);
}

}  // namespace
}  // namespace racktwin
