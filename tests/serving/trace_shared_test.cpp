#include <unordered_set>

#include "racktwin/workload/trace/trace.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

// As the traces' own README gives them.
struct Published {
  std::string file;
  std::string format;
  std::int64_t rows, input, output;
  double duration;
  std::int64_t hits = 0, blocks = 0;
};

TraceOptions shared_trace(const std::string& file) {
  return {.path = testing::shared_path("traces/" + file)};
}

TEST(SharedTraces, CountsTotalsAndBlockHitsAreThePublishedOnes) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<Published> traces = {
      {"AzureLLMInferenceTrace_conv.csv", "Azure", 19366, 22361870, 4088665, 3501.721937},
      {"AzureLLMInferenceTrace_code.csv", "Azure", 8819, 18059974, 245896, 3435.948056},
      {"azure2024_conv_10rows.csv", "Azure", 10, 12767, 856, 604799.994297},
      {"mooncake_conversation_trace.jsonl", "Mooncake", 12031, 144793823, 4122048, 3536.999, 105710, 288500},
      {"mooncake_synthetic_trace.jsonl", "Mooncake", 3993, 61194628, 595432, 1022.025, 77953, 121877},
      {"mooncake_toolagent_trace_head94.jsonl", "Mooncake", 94, 881640, 20133, 15, 459, 1779},
      {"mooncake_arxiv_trace_head1000.jsonl", "Mooncake", 1000, 9792030, 199084, 177.098, 7479, 19686},
      {"BurstGPT_1_head30.csv", "BurstGPT", 30, 17722, 10280, 2288},
      {"bailian_traceA_sample24.jsonl", "Bailian", 24, 35220, 7893, 28.019, 315, 2211},
      {"vidur_splitwise_conv.csv", "Vidur", 19366, 22361870, 4088665, 3501.721937},
      {"vidur_splitwise_code.csv", "Vidur", 8819, 18059974, 245896, 3435.948056}};
  for (const Published& published : traces) {
    SCOPED_TRACE(published.file);
    TraceReader reader(shared_trace(published.file));
    std::unordered_set<std::uint64_t> seen;
    Published read{};
    while (const auto arrival = reader.next()) {
      ++read.rows;
      read.input += arrival->input;
      read.output += arrival->output;
      read.duration = arrival->time / kSecond;
      read.blocks += std::ssize(arrival->blocks);
      for (const std::uint64_t key : arrival->blocks) read.hits += !seen.insert(key).second;
    }
    const TraceSummary& summary = reader.summary();
    EXPECT_EQ(summary.format, published.format);
    EXPECT_EQ(summary.rows, published.rows);
    EXPECT_EQ(summary.skipped_rows(), published.format == "BurstGPT" ? 1 : 0);
    EXPECT_EQ(read.rows + summary.skipped_rows(), published.rows);
    EXPECT_EQ(std::pair(read.input, read.output), std::pair(published.input, published.output));
    EXPECT_EQ(std::pair(summary.input_tokens, summary.output_tokens), std::pair(read.input, read.output));
    EXPECT_EQ(read.duration, published.duration);
    EXPECT_EQ(summary.duration / kSecond, published.duration);
    EXPECT_EQ(std::pair(read.hits, read.blocks), std::pair(published.hits, published.blocks));
    // Bailian has sessions, and a note on their timing. Mooncake's conversations have one on their clock.
    const bool has_note = published.format == "Bailian" || published.rows == 12031;
    EXPECT_EQ(summary.notes.size(), has_note ? 1U : 0U);
  }
}

TEST(SharedTraces, LengthsAloneNeedARequestRate) {
  SKIP_WITHOUT_SHARED_DATA();
  TraceOptions options = shared_trace("vidur_arxiv_summarization_stats.csv");
  EXPECT_TRUE(testing::refuses([&] { const TraceReader reader(options); }, "--request-rate"));
  options.request_rate = PerSecond(10);
  const TraceSummary summary = TraceReader(options).summary();
  EXPECT_EQ(summary.requests, 28257);
  EXPECT_EQ(summary.input_tokens, 73131321);
  EXPECT_EQ(summary.output_tokens, 8234948);
}

TEST(SharedTraces, AzureAndVidursCopyAreIdentical) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const std::string part : {"conv.csv", "code.csv"}) {
    TraceReader azure(shared_trace("AzureLLMInferenceTrace_" + part));
    TraceReader vidur(shared_trace("vidur_splitwise_" + part));
    while (const auto original = azure.next()) {
      const Arrival copy = vidur.next().value();
      ASSERT_EQ(original->time.value(), copy.time.value());
      ASSERT_EQ(std::pair(original->input, original->output), std::pair(copy.input, copy.output));
    }
    EXPECT_FALSE(vidur.next());
  }
}

}  // namespace
}  // namespace racktwin
