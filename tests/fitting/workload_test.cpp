#include "racktwin/commands/workload.hpp"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "racktwin/commands/estimate.hpp"
#include "racktwin/commands/replay.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/workload/workload_file.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::contains;
using testing::refuses;
using testing::shared_path;
using Options = std::vector<Given>;

template <typename Result, typename Request>
Result ask(Result (*answer)(const Request&), Options options, const Options& more = {}) {
  Request request;
  Schema schema;
  declare(schema, request);
  options.insert(options.end(), more.begin(), more.end());
  schema.read(options);
  return answer(request);
}

class Fitting : public ::testing::Test {
 protected:
  WorkloadResult fit(const std::string& trace, const Options& more = {}) const {
    return ask(describe_workload, {{"trace", trace}, {"out", out}}, more);
  }
  WorkloadResult fit_rows(const std::string& rows, const Options& more = {}) const {
    return fit(folder.write("trace.txt", rows), more);
  }

  testing::ScratchFolder folder;
  std::string out = folder.path() + "/fitted.toml";
};

// Each of 100 users sends a system prompt of one block and two blocks of their own, and a minute later a
// fourth.
std::string two_turns_by_block_ids() {
  std::string rows;
  for (int user = 1; user <= 100; ++user) {
    const auto row = [&](int delay, int input, const std::string& more) {
      rows += fmt::format(R"({{"timestamp":{},"input_length":{},"output_length":10,"hash_ids":[0,{},{}{}]}})"
                          "\n",
                          1000 * (user + delay), input, 10 * user, 10 * user + 1, more);
    };
    row(0, 1536, "");
    row(60, 2048, fmt::format(",{}", 10 * user + 2));
  }
  return rows;
}

TEST_F(Fitting, InfersSessionsAndASharedPrefixFromBlockIds) {
  const WorkloadResult result = fit_rows(two_turns_by_block_ids());
  EXPECT_TRUE(result.are_sessions_inferred);
  EXPECT_EQ(result.sessions, 100);
  EXPECT_DOUBLE_EQ(result.recorded.pause.mean, 60);
  EXPECT_DOUBLE_EQ(result.reuse.back().hit_ratio, (99 * 512 + 100 * 1536) / (100 * (1536 + 2048.0)));
  // A minute's first prompts alone are 60 x 1,024 tokens, so a smaller cache finds only the system prompt.
  const auto small = std::ranges::find(result.reuse, 32'000, &CacheReuse::cache_tokens);
  ASSERT_NE(small, result.reuse.end());
  EXPECT_DOUBLE_EQ(small->hit_ratio, 199 * 512 / (100 * (1536 + 2048.0)));

  const Workload load = load_workload(out).within(kLongestSequence);
  EXPECT_EQ(load.prefix_tokens, 507);  // the first user found none
  EXPECT_NEAR(*load.rate * kSecond, 100 / 159.0, 0.01);
  EXPECT_NEAR(load.mean_turns(), 2, 0.02);
  EXPECT_NEAR(load.sessions->means().lengths.input, (1536 + 2048) / 2.0, 10);
  EXPECT_NEAR(load.sessions->means().reused, (507 + 1536) / 2.0, 10);
  EXPECT_NEAR(parse_quantity<PerSecond>(result.tenfold_argv.back()) / *load.rate, 10, 1e-9);
}

TEST_F(Fitting, CarriesTheSpeedupAndTheBusiestHour) {
  std::string rows = "time_s,isl,osl\n";
  for (int time = 0; time < 4 * 3600; time += time / 3600 == 2 ? 2 : 20)
    rows += fmt::format("{},100,10\n", time);
  const WorkloadResult result = fit_rows(rows, {{"speedup", "10"}});
  EXPECT_NEAR(result.rates->busiest_from / kSecond, 720, 3);
  const Workload load = load_workload(out);
  EXPECT_NEAR(*load.rate * kSecond, 5, 0.01);
  EXPECT_EQ(load.burstiness, 1);
  EXPECT_FALSE(load.has_turns());
  EXPECT_EQ(to_string(load.input), "100");
}

TEST_F(Fitting, FindsTheBurstinessOfGammaGaps) {
  const std::string lengths = [] {
    std::string rows = "time_s,isl,osl\n";
    for (int row = 0; row < 20'000; ++row) rows += "0,100,10\n";
    return rows;
  }();
  TraceReader drawn(
      {.path = folder.write("lengths.csv", lengths), .request_rate = PerSecond(6), .burstiness = 0.1});
  std::string rows = "time_s,isl,osl\n";
  while (const auto arrival = drawn.next()) rows += fmt::format("{:.6f},100,10\n", arrival->time.value());
  fit_rows(rows);
  EXPECT_NEAR(load_workload(out).burstiness, 0.1, 0.035);
}

TEST_F(Fitting, TakesASurgeAtItsOwnRateAndNotAsOneInstant) {
  // Twenty a second, evenly, for one minute in five.
  std::string rows = "time_s,isl,osl\n";
  for (int row = 0; row < 10 * 1200; ++row) {
    const int tick = row + row / 1200 * 4800;
    rows += fmt::format("{:.2f},100,10\n", tick * 0.05);
  }
  fit_rows(rows);
  EXPECT_NEAR(*load_workload(out).rate * kSecond, 20, 1);
  EXPECT_EQ(load_workload(out).burstiness, 1);
}

TEST_F(Fitting, SessionsWithoutStartsAreAllOpenAndTheirNamesStayOut) {
  std::string rows = "session,time_s,isl,osl,think_s\n";
  for (int session = 0; session < 30; ++session) {
    for (int turn = 0; turn < 3; ++turn)
      rows += fmt::format("secret{},{},{},50,9\n", session, 10 * turn, 123'456 + 1000 * (session + turn));
  }
  const WorkloadResult result = fit_rows(rows);
  EXPECT_EQ(load_workload(out).concurrency, 30);
  EXPECT_EQ(result.tenfold_argv, (Arguments{"plan", "MODEL", "--workload", out, "--sessions", "300"}));
  for (const char* own : {"secret", "456", "trace.txt"}) EXPECT_FALSE(contains(read_text_file(out), own));
}

TEST_F(Fitting, AnswersThatAreDroppedFromTheHistoryDoNotLengthenIt) {
  std::string rows = "session,time_s,isl,osl,think_s\n";
  for (int session = 0; session < 30; ++session) {
    for (int turn = 0; turn < 5; ++turn)
      rows += fmt::format("{},{},{},4000,9\n", session, session + 100 * turn, 1000 + 200 * turn);
  }
  const WorkloadResult result = fit_rows(rows);
  EXPECT_NEAR(result.drawn.means.input, 1400, 1);
  EXPECT_NEAR(result.drawn.means.fresh, (1000 + 4 * 200) / 5.0, 1);
  EXPECT_TRUE(result.misfits.empty());
}

TEST_F(Fitting, NeverWritesOverTheTrace) {
  const std::string rows = "time_s,isl,osl\n0,100,10\n";
  out = folder.write("trace.toml", rows);
  EXPECT_TRUE(refuses([&] { fit(out); }, "the trace itself"));
  EXPECT_EQ(read_text_file(out), rows);
  out = folder.write("notes.csv", rows);
  EXPECT_TRUE(refuses([&] { fit_rows(rows); }, "end its name in .toml"));
}

TEST_F(Fitting, KeepsSubagentsApart) {
  SKIP_WITHOUT_SHARED_DATA();
  const WorkloadResult result = fit(shared_path("traces/coding_agent_sessions.jsonl"));
  const Workload load = load_workload(out);
  EXPECT_EQ(load.concurrency, 21);
  ASSERT_TRUE(load.turns.subagent);
  EXPECT_EQ(load.turns.subagent->turns.count.mean(), 6);  // of 5 and 7
  EXPECT_NEAR(result.drawn.subagent_requests / result.recorded.subagent_requests, 1, 0.2);
  EXPECT_NEAR(result.drawn.means.input / result.recorded.means.input, 1, 0.1);
  EXPECT_NEAR(result.drawn.means.fresh / result.recorded.means.fresh, 1, 0.1);
}

// The figures are those of shared/traces/README.md, and the mean of the file's column.
TEST(BuiltinWorkloads, CodingAgentDrawsTheRealSessionsFigures) {
  const Workload load = load_workload("coding-agent").within(1'000'000);
  std::vector<Turn> own;
  std::ranges::remove_copy_if(load.sessions->turns(), std::back_inserter(own), &Turn::is_subagent);
  const LoadProfile drawn = profile_of(own);
  EXPECT_NEAR(drawn.input.at(50) / 104'644, 1, 0.03);
  EXPECT_NEAR(drawn.input.mean / 123'450, 1, 0.03);
  EXPECT_NEAR(drawn.output.at(50) / 216, 1, 0.03);
  EXPECT_NEAR(drawn.pause.at(50) / 10, 1, 0.05);
  EXPECT_NEAR(drawn.means.reuse(), 0.964, 0.005);
  EXPECT_LT(own.size(), load.sessions->turns().size());
}

// The totals of shared/traces/README.md, over its rows.
TEST(BuiltinWorkloads, ChatAndDocumentsHaveTheirTracesMeans) {
  for (const auto& [name, input, output] : {std::tuple("chat", 22'361'870 / 19'366.0, 4'088'665 / 19'366.0),
                                            {"documents", 144'793'823 / 12'031.0, 4'122'048 / 12'031.0}}) {
    const Lengths drawn = typical_lengths(load_workload(name).within(1'000'000));
    EXPECT_NEAR(drawn.input / input, 1, 0.03) << name;
    EXPECT_NEAR(drawn.output / output, 1, 0.03) << name;
  }
}

TEST(BuiltinWorkloads, FitAShortContextAndHaveNoArrivals) {
  for (const char* name : {"chat", "reasoning", "documents", "coding-agent"}) {
    const Workload load = load_workload(name).within(32'768);
    const Lengths longest = longest_lengths(load);
    EXPECT_LE(longest.input + longest.output, 32'768) << name;
    EXPECT_FALSE(load.has_arrivals()) << name;
  }
}

// By bisection. The limits are wide of the answer.
template <typename Meets>
int fewest_workers(int too_few, int enough, Meets meets) {
  const int least = too_few + 1;
  const int most = enough;
  while (enough - too_few > 1) {
    const int workers = (too_few + enough) / 2;
    (meets(workers) ? enough : too_few) = workers;
  }
  EXPECT_GT(enough, least);
  EXPECT_LT(enough, most);
  return enough;
}

TEST_F(Fitting, MooncakesConversationsNeedAsManyGpusAsTheirWorkload) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "a long run";
  const std::string trace = shared_path("traces/mooncake_conversation_trace.jsonl");
  fit(trace, {{"speedup", "10"}});
  const auto needs = [&](auto command, const Options& load) {
    return fewest_workers(24, 56, [&](int workers) {
      return ask(command, load,
                 {{"model", "llama-3.1-70b"},
                  {"workers", fmt::format("{}xtp2", workers)},
                  {"router", "cache-aware"},
                  {"ttft", "2s"},
                  {"tpot", "30ms"}})
          .meets_targets();
    });
  };
  const double real = needs(replay, {{"trace", trace}, {"speedup", "10"}});
  EXPECT_NEAR(needs(estimate, {{"workload", out}}) / real, 1, 0.1);
}

TEST_F(Fitting, CodingAgentsNeedAsManyGpusAsTheirWorkload) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "a long run";
  const std::string trace = shared_path("traces/coding_agent_turns.csv");
  fit(trace);
  const auto needs = [&](const Options& load) {
    return fewest_workers(36, 68, [&](int workers) {
      return ask(estimate, load,
                 {{"model", "qwen3-30b-a3b"},
                  {"max-model-len", "1M"},
                  {"workers", fmt::format("{}xtp2", workers)},
                  {"router", "session"},
                  {"sessions", "5000"},
                  {"ttft", "5s"},
                  {"tpot", "30ms"}})
          .meets_targets();
    });
  };
  const double real = needs({{"trace", trace}});
  EXPECT_NEAR(needs({{"workload", out}}) / real, 1, 0.1);
}

}  // namespace
}  // namespace racktwin
