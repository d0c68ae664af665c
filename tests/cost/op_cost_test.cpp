#include "racktwin/cost/op_cost.hpp"

#include "support/support.hpp"

// Each block's bounds, against its bytes and products counted by hand.
namespace racktwin {
namespace {

class SingleOp : public ::testing::Test {
 protected:
  static const Platform& platform() {
    static const Platform gb200(load_system("gb200-nvl72"), load_engine("vllm"));
    return gb200;
  }
  static OpCost cost() { return {platform(), Program{}}; }
  static OpTime over_contexts(const Action& action, const Batch& batch) {
    return cost().for_contexts({{.action = action, .work = Work::attention}}, batch);
  }
  static double bytes(const OpTime& time) { return time.memory_bound.value() * 8e12; }
  static double multiply_adds(const OpTime& time) { return time.arithmetic_bound.value() * 2.5e15 / 2; }

  // One query, which sees 100,000 tokens.
  static constexpr Batch kDecode{.decode_sequences = 1, .decode_context = 99'999};
};

TEST_F(SingleOp, NarrowValuesAreFewerBytes) {
  const Attention block{.heads = 8, .kv_heads = 2, .head_dim = 192, .value_dim = 128};
  EXPECT_NEAR(bytes(over_contexts(Mix{block}, kDecode)), 2.0 * (2 * 100'000 + 8) * (192 + 128), 1);
}

TEST_F(SingleOp, ALongContextsQuerySeesHalfAChunkOnAverage) {
  Attention block{.heads = 8, .kv_heads = 2, .head_dim = 128, .window = 8192};
  const Batch early{.decode_sequences = 1, .decode_context = 5000};
  const OpTime sliding = over_contexts(Mix{block}, early);
  block.chunked = true;
  EXPECT_EQ(over_contexts(Mix{block}, early).time, sliding.time);
  EXPECT_NEAR(bytes(over_contexts(Mix{block}, kDecode)), 2.0 * (2 * 4096 + 8) * 256, 1);
  Batch prompt;
  prompt.add_prefill(16 * 8192, 0, true);
  EXPECT_NEAR(multiply_adds(over_contexts(Mix{block}, prompt)) / (16 * 8192.0 * 4096.5 * 8 * 256), 1, 0.02);
}

TEST_F(SingleOp, BlockSparseAttentionReadsWhatIsChosenAndItsIndexReadsAll) {
  const Indexer indexer{.heads = 4, .head_dim = 128, .top_k = 2048, .block = 128};
  const OpTime mix =
      over_contexts(Mix{Attention{.heads = 64, .kv_heads = 4, .head_dim = 128, .indexer = indexer}}, kDecode);
  EXPECT_NEAR(bytes(mix), 2.0 * (4 * 2048 + 64) * 256, 1);
  EXPECT_NEAR(multiply_adds(mix), 64.0 * 2048 * 256, 1);
  EXPECT_NEAR(bytes(over_contexts(Select{indexer}, kDecode)), 2.0 * (100'000 + 4) * 128, 1);
}

TEST_F(SingleOp, AnIndexScoresPooledKeysOrItsCandidates) {
  const auto keys = [](const Select& select) {
    return bytes(over_contexts(select, kDecode)) / (2 * 128) - 32;
  };
  const Indexer pooled{.heads = 32, .head_dim = 128, .top_k = 2048, .pool = 4};
  EXPECT_NEAR(keys({pooled, 4}), 25'000, 1e-6);
  EXPECT_NEAR(keys({pooled}), 25'000, 1e-6);
  EXPECT_NEAR(keys({{.heads = 32, .head_dim = 128, .top_k = 512, .candidates = 16'384}, 2}), 16'384, 1e-6);
  EXPECT_NEAR(keys({{.heads = 32, .head_dim = 128, .top_k = 512, .candidates = 65'536}, 2}), 50'000, 1e-6);
}

TEST_F(SingleOp, CompressedAttentionReadsItsWindowAndItsChoiceAtAnyRatio) {
  const auto priced = [](int ratio, bool shares_entries) {
    return over_contexts(Mix{CompressedAttention{.heads = 64,
                                                 .head_dim = 512,
                                                 .window = 128,
                                                 .ratio = ratio,
                                                 .indexer = {32, 128, 512},
                                                 .shares_entries = shares_entries}},
                         kDecode);
  };
  EXPECT_NEAR(bytes(priced(1, true)), 2.0 * (128 + 512 + 2 * 64) * 512, 1);
  for (const int ratio : {1, 2}) EXPECT_EQ(priced(ratio, true).time, priced(4, false).time);
}

TEST_F(SingleOp, APatchSeesItsWholePieceOrItsOwnChunk) {
  Batch images;
  images.add_prefill(1024, 0, true, 2);
  images.add_prefill(4096, 0, true);
  Attention block{.heads = 16, .kv_heads = 16, .head_dim = 80, .causal = false};
  EXPECT_NEAR(multiply_adds(over_contexts(Mix{block}, images)),
              (2.0 * 1024 * 1024 + 4096.0 * 4096) * 16 * 160, 1);
  block.window = 64;
  EXPECT_NEAR(multiply_adds(over_contexts(Mix{block}, images)), 6144.0 * 64 * 16 * 160, 1);
}

TEST_F(SingleOp, KimisDeltaRuleKeepsAStateForEachDraft) {
  const Recurrent block{Recurrent::Rule::kimi_delta, 96, 128, 96, 128, 4};
  const auto states = [&](int queries) {
    return bytes(over_contexts(Mix{block}, {.decode_sequences = 1, .decode_queries = queries})) /
           (4.0 * 96 * 128 * 128);
  };
  // The convolution and the activations add a few percent.
  EXPECT_NEAR(states(1), 2.1, 0.1);
  EXPECT_NEAR(states(4), 5.2, 0.2);
}

TEST_F(SingleOp, AGatedConvolutionHasNoRecurrence) {
  const Recurrent block{Recurrent::Rule::convolution, 32, 64, 0, 0, 3};
  EXPECT_NEAR(bytes(over_contexts(Mix{block}, kDecode)), 2.0 * 2 * 2048 * 3, 1);
}

TEST_F(SingleOp, StreamsAreMovedInFull) {
  const auto moved = [](MixStreams::Side side, int width) {
    return bytes(
        cost().for_tokens({{.action = MixStreams{side, 4}, .width = width}}, {.decode_sequences = 100}));
  };
  EXPECT_NEAR(moved(MixStreams::Side::read, 4096), 2.0 * 100 * 5 * 4096 + 4.0 * 24 * 4 * 4096, 1);
  EXPECT_NEAR(moved(MixStreams::Side::write, 4 * 4096), 2.0 * 100 * 9 * 4096, 1);
}

}  // namespace
}  // namespace racktwin
