#include "racktwin/sharding/lower.hpp"

#include <set>

#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/random_layout.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

template <typename Kind>
std::vector<Op> ops_of(const Program& program) {
  std::vector<Op> found;
  for (const Visit& visit : program.forward.visits) {
    for (const Op& op : program.forward.segments[visit.segment].ops) {
      if (std::holds_alternative<Kind>(op.action)) found.push_back(op);
    }
  }
  return found;
}

// The elements of the distinct slices that all ranks together hold.
std::int64_t distinct_elements(const Model& model, const Layout& layout) {
  std::set<std::array<int, 7>> slices;
  std::int64_t total = 0;
  for (int index = 0; index < layout.gpus(); ++index) {
    const Program program = lower(model, layout, rank_at(layout, index));
    for (const Visit& visit : program.forward.visits) {
      for (const Op& op : program.forward.segments[visit.segment].ops) {
        const auto* experts = std::get_if<RunExperts>(&op.action);
        for (const WeightSlice& slice : op.weights) {
          for (int copy = 0; copy < slice.copies; ++copy) {
            const std::array key = {visit.block,
                                    static_cast<int>(slice.role),
                                    experts != nullptr ? experts->slots.expert_in(copy) : 0,
                                    slice.outputs.begin,
                                    slice.outputs.end,
                                    slice.inputs.begin,
                                    slice.inputs.end};
            if (slices.insert(key).second) total += slice.elements() / slice.copies;
          }
        }
      }
    }
  }
  return total;
}

TEST(Lowering, ShardsAddUpToTheWhole) {
  Random random(1, "layouts");
  for (const char* name : testing::kVariedModels) {
    Model model = load_model(name);
    std::erase_if(model.blocks, [](const Block& block) { return block.layer >= 8; });
    for (int trial = 0; trial < (testing::kSanitized ? 1 : 5); ++trial) {
      const Layout layout = testing::random_layout(random, model, 48);
      EXPECT_EQ(distinct_elements(model, layout), parameters(model)) << name << " " << to_string(layout);
    }
  }
}

TEST(Lowering, EveryRankHoldsAllNorms) {
  std::int64_t elements = 0;
  for (const Op& op : ops_of<Norm>(lower(load_model("llama-3.1-70b"), {.tp = 8}, {.tp = 5})))
    elements += op.weights.front().elements();
  EXPECT_EQ(elements, 1'318'912);
}

TEST(Lowering, NeverSplitsAQuantisationBlock) {
  const Model model = with_precision(load_model("deepseek-v4-pro"), Format::fp8);
  const auto width = [&](int tp, int rank) {
    return std::get<RunExperts>(ops_of<RunExperts>(lower(model, {.tp = tp}, {.tp = rank})).back().action)
        .block.width;
  };
  EXPECT_EQ(width(8, 0), 384);
  // 3,072 is 24 blocks of 128: eight ranks take two, and eight take one.
  EXPECT_EQ(width(16, 0), 256);
  EXPECT_EQ(width(16, 15), 128);
}

TEST(Lowering, AGroupOfOneLeavesTheOtherAxesWhole) {
  const Program program = lower(load_model("deepseek-v3"), parse_pool("dep32").layout, {});
  EXPECT_EQ(std::get<RunExperts>(ops_of<RunExperts>(program).front().action).slots.per_rank, 8);
  EXPECT_TRUE(ops_of<Communicate>(program).empty());
  EXPECT_EQ(ops_of<Exchange>(program).size(), 2 * 58);
}

TEST(Lowering, SpareSlotsHoldReplicasThatShareTheTokens) {
  const Program program = lower(load_model("deepseek-v3"), parse_pool("dep72").layout, {});
  const ExpertSlots slots = std::get<RunExperts>(ops_of<RunExperts>(program).front().action).slots;
  EXPECT_EQ(slots.slots(), 288);
  EXPECT_NE(slots.rank_for(31, 0), slots.rank_for(31, 1));
  EXPECT_EQ(slots.rank_for(32, 0), slots.rank_for(32, 1));
}

// Korthikanti et al., 2022: norms and additions are split along the sequence, and products by their weights.
TEST(Lowering, TrainingSplitsEitherTheRowsOrTheWeights) {
  const Program program = lower(load_model("llama-3.1-8b"), {.tp = 4, .cp = 2}, {}, {.for_training = true});
  for (const Op& op : ops_of<Norm>(program)) EXPECT_EQ(op.rows, Rows::share);
  for (const Op& op : ops_of<Linear>(program)) EXPECT_EQ(op.rows, Rows::local);
  // One after the embedding and each block, and one before the head. Queries do not travel.
  EXPECT_EQ(ops_of<Communicate>(program).size(), 1 + 2 * 32 + 1);
  EXPECT_TRUE(ops_of<Merge>(program).empty());
}

TEST(Lowering, TrainingCutsExpertsApartFromTheTensorRanks) {
  const Program program = lower(load_model("deepseek-v3"), {.tp = 2, .ep = 64}, {},
                                {.for_training = true, .training_expert_tp = 4});
  const auto run = std::get<RunExperts>(ops_of<RunExperts>(program).front().action);
  EXPECT_EQ(run.slots.per_rank, 256 / 64);
  EXPECT_EQ(run.block.width, 2048 / 4);
  EXPECT_EQ(ops_of<Exchange>(program).size(), 2 * 58);
  EXPECT_EQ(ops_of<Route>(program).front().rows, Rows::share);
}

TEST(Lowering, RefusesWithTheValuesThatWouldWork) {
  const Model dense = load_model("llama-3.1-8b");
  EXPECT_TRUE(refuses([&] { lower(dense, {.tp = 3}, {}); }, "use a tp of 1, 2, 4, 8, 16, 32"));
  EXPECT_TRUE(refuses([&] { lower(dense, {.tp = 2, .ep = 2}, {}); }, "no experts"));
  EXPECT_TRUE(refuses([&] { lower(dense, {.pp = 33}, {}); }, "32 layers"));
  EXPECT_TRUE(refuses([] { lower(load_model("nemotron-h-56b"), {.cp = 2}, {}); }, "leave cp out"));
}

// DeepSeek-V4.1's layers 2, 8, 14 and 20 keep the caches that those after them read.
TEST(Lowering, APipelineIsNotCutThroughASharedCache) {
  const Model model = load_model("deepseek-v4.1-flash");
  EXPECT_EQ(layout_obstacle(model, {.pp = 2}), "");
  EXPECT_TRUE(refuses([&] { lower(model, {.pp = 4}, {}); }, "share a cache; use a pp of 1, 2"));
}

TEST(Layout, ReadsEverySpelling) {
  EXPECT_EQ(parse_pool("4xDEP8"), (Pool{4, {.dp = 8, .ep = 8}}));
  EXPECT_EQ(parse_pool("tep8").layout.expert_tp(), 1);
  EXPECT_EQ(parse_pool("tp8").layout.expert_tp(), 8);
  EXPECT_EQ(parse_pool("tp=2, dp=16,ep=32,pp=1,cp=1").gpus(), 32);
  for (const char* text : {"tp1", "9xtp8", "tep4", "dep36", "2xtp=1,pp=3", "tp=2,dp=3,ep=6,cp=2"})
    EXPECT_EQ(to_string(parse_pool(text)), text);
  for (const char* text :
       {"", "tp", "tp0", "tp-2", "0xtp8", "x", "tp8,tp4", "ep=3", "qp8", "tp=16384,dp=16384", "tp8,"}) {
    EXPECT_TRUE(refuses([&] { parse_pool(text); }, ";")) << text;
  }
}

}  // namespace
}  // namespace racktwin
