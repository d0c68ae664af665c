// Every model of the catalog, shrunk, must give one GPU's logits however it is split.
#include "racktwin/core/error.hpp"
#include "racktwin/emulator/scoring.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tower.hpp"
#include "runs.hpp"
#include "support/support.hpp"

namespace racktwin::emulator {
namespace {

// Only sizes change, and a size of zero, or of one where that means "none", stays.
void shrink(int& size, int to) {
  size = std::min(size, to);
}

void shrink(Indexer& indexer) {
  shrink(indexer.heads, indexer.block > 1 ? 2 : 5);
  shrink(indexer.head_dim, 6);
  shrink(indexer.top_k, 4);
  shrink(indexer.pool, 2);
  shrink(indexer.block, 2);
  shrink(indexer.candidates, 6);
}

void shrink(Attention& block) {
  shrink(block.heads, 4);
  shrink(block.kv_heads, 2);
  shrink(block.head_dim, 6);
  shrink(block.value_dim, 5);
  shrink(block.window, 5);
  shrink(block.indexer);
}

void shrink(LatentAttention& block) {
  shrink(block.heads, 4);
  shrink(block.query_rank, 6);
  shrink(block.kv_rank, 7);
  shrink(block.nope_dim, 3);
  block.rope_dim = kTinyRotatedWidth;
  shrink(block.value_dim, 5);
  shrink(block.indexer);
}

void shrink(CompressedAttention& block) {
  shrink(block.heads, 8);
  shrink(block.head_dim, 6);
  shrink(block.query_rank, 7);
  shrink(block.output_rank, 3);
  shrink(block.output_groups, 4);
  shrink(block.window, 3);
  shrink(block.ratio, block.indexer.top_k > 0 ? 2 : 5);
  shrink(block.indexer);
}

void shrink(Recurrent& block) {
  shrink(block.groups, block.groups == block.heads ? 4 : 2);
  shrink(block.heads, 4);
  shrink(block.head_dim, 5);
  shrink(block.state_dim, block.rule == Recurrent::Rule::kimi_delta ? 5 : 3);
  shrink(block.gate_rank, 3);
}

void shrink(DenseFfn& block) {
  shrink(block.width, 11);
}

void shrink(Experts& block) {
  shrink(block.count, kTinyExperts);
  shrink(block.top_k, 2);
  shrink(block.width, 7);
  shrink(block.latent_dim, 6);
  shrink(block.shared_width, 9);
  shrink(block.routing.groups, 3);
  shrink(block.routing.top_groups, 2);
}

void shrink(Lookup& block) {
  shrink(block.rows, 37);
  shrink(block.width, 3);
  shrink(block.reads, 4);
}

// It keeps the first three layers, and the first of every other kind.
Model shrunk(const Model& whole) {
  Model model{.name = whole.name,
              .hidden = 16,
              .vocabulary = kTinyVocabulary,
              .tied_embeddings = whole.tied_embeddings,
              .residual_streams = whole.residual_streams,
              .output_norms = whole.output_norms};
  std::vector<std::vector<BlockShape>> kept;
  for (int layer = 0; layer < whole.layers(); ++layer) {
    std::vector<BlockShape> shapes;
    for (const Block& block : whole.blocks) {
      if (block.layer == layer) shapes.push_back(block.shape);
    }
    if (layer >= 3 && std::ranges::count(kept, shapes) > 0) continue;
    kept.push_back(shapes);
    for (BlockShape& shape : shapes) {
      std::visit([](auto& block) { shrink(block); }, shape);
      model.blocks.push_back({shape, static_cast<int>(kept.size()) - 1});
    }
  }
  return with_precision(model, Format::fp32);
}

const std::vector<Model>& shrunk_catalog() {
  static const std::vector<Model> models = [] {
    std::vector<Model> distinct;
    for (const std::string& name : builtin_names("models")) {
      Model model = shrunk(load_model(name));
      const auto is_alike = [&](const Model& other) {
        return other.blocks == model.blocks && other.residual_streams == model.residual_streams &&
               other.output_norms == model.output_norms;
      };
      if (std::ranges::none_of(distinct, is_alike)) distinct.push_back(std::move(model));
    }
    return distinct;
  }();
  return models;
}

template <typename Kind>
bool has_kind(const Model& model) {
  return std::ranges::any_of(model.blocks,
                             [](const Block& block) { return std::holds_alternative<Kind>(block.shape); });
}

// With as many stages as the model allows, if `pipelined`.
Case catalog_case(const Model& model, Layout layout, bool pipelined) {
  Random random(7, "text");
  if (!has_kind<Experts>(model)) layout.ep = 1;
  layout.dcp = usable_dcp(model, layout, layout.dcp);
  layout.pp = pipelined ? model.layers() : 1;
  while (layout.pp > 1 && !layout_obstacle(model, layout).empty()) --layout.pp;
  return {.model = model,
          .layout = layout,
          .lanes = {0, layout.dp - 1},
          .texts = {random_ids(random, 17), random_ids(random, 6)},
          .chunk = 5};
}

TEST(ShrunkCatalog, TensorExpertAndPipelineLayoutsGiveOneGpusLogits) {
  for (const Model& model : shrunk_catalog()) {
    const Logits expected = run_unsharded(catalog_case(model, {}, false));
    for (const Case& given :
         {catalog_case(model, {.tp = 4, .ep = 2, .dcp = 2}, true),
          catalog_case(model, {.tp = 2, .dp = 2, .ep = 4}, false), catalog_case(model, {.dp = 2}, true)}) {
      EXPECT_LT(error_of(run_batch(given, given.programs()), expected), kTolerance)
          << model.name << " on " << given.name();
      if (testing::kSanitized) break;
    }
    EXPECT_GT(catalog_case(model, {}, true).layout.pp, 1) << model.name;
  }
}

TEST(ShrunkCatalog, ContextLayoutsGiveOneGpusLogitsOrAreRefused) {
  for (const Model& model : shrunk_catalog()) {
    Case given = catalog_case(model, {.tp = 2, .cp = 3}, true);
    if (!layout_obstacle(model, given.layout).empty()) continue;
    const Logits expected = run_unsharded(given);
    for (const bool gathers_keys : {false, true}) {
      given.options.gathers_keys = gathers_keys;
      if (has_kind<CompressedAttention>(model) && !gathers_keys) {
        EXPECT_TRUE(testing::refuses([&] { given.programs(); }, "cp for compressed attention"));
      } else if (!testing::kSanitized) {
        EXPECT_LT(error_of(run_batch(given, given.programs()), expected), kTolerance)
            << model.name << " on " << given.name();
      }
    }
  }
}

Model shrunk(const char* name) {
  return shrunk(load_model(name));
}

// Those of norms that span ranks, of reused choices and of look-ups.
TEST(ShrunkCatalog, RemovingAnyOneTransferFails) {
  for (const char* name : {"minimax-m2.5", "nemotron-h-56b", "glm-5.2", "deepseek-v4.1-flash"}) {
    Case given = catalog_case(shrunk(name), {.tp = 4}, true);
    given.texts.pop_back();
    given.chunk = 16;
    const std::vector<Program> programs = given.programs();
    const Logits expected = run_unsharded(given);
    for (int stage = 0; stage < given.layout.pp; ++stage) {
      const auto& segments = programs[index_of(given.layout, {.pp = stage})].forward.segments;
      for (std::size_t segment = 0; segment < segments.size(); ++segment) {
        for (std::size_t at = 0; at < segments[segment].ops.size(); ++at) {
          if (!crosses_fabric(segments[segment].ops[at])) continue;
          EXPECT_TRUE(fails(given, without(programs, stage, segment, at), expected))
              << name << ": stage " << stage << ", segment " << segment << ", op " << at;
        }
      }
    }
    if (testing::kSanitized) break;
  }
}

// No other program computes these, so at least each must bear on the result.
TEST(ShrunkCatalog, SharedCachesAndShortlistsChangeTheLogits) {
  const Case given = catalog_case(shrunk("deepseek-v4.1-flash"), {}, false);
  const Logits usual = run_unsharded(given);
  const auto change_from = [&](void (*edit)(CompressedAttention&)) {
    Case other = given;
    for (Block& block : other.model.blocks) {
      if (auto* compressed = std::get_if<CompressedAttention>(&block.shape)) edit(*compressed);
    }
    return error_of(run_unsharded(other), usual);
  };
  EXPECT_GT(change_from([](CompressedAttention& block) { block.indexer.candidates = 0; }), 1e-3);
  EXPECT_GT(change_from([](CompressedAttention& block) { block.shares_entries = false; }), 1e-3);
  EXPECT_GT(change_from([](CompressedAttention& block) { block.indexer.reused = false; }), 1e-3);
}

TEST(ShrunkCatalog, RunsInLowPrecisionsNearTheExactResult) {
  for (const Model& model : shrunk_catalog()) {
    Case given = catalog_case(model, {.tp = 2}, false);
    given.texts = {{3, 1}};
    const Logits exact = run_unsharded(given);
    given.model = with_precision(model, Format::bf16);
    given.options = {};
    const double error = error_of(run_batch(given, given.programs()), exact);
    EXPECT_GT(error, 1e-4) << model.name;
    EXPECT_LT(error, 0.5) << model.name;
  }
}

// Some layers read an earlier layer's cache.
TEST(ShrunkCatalog, ScoringABlockAtATimeGivesAWholeRunsPerplexity) {
  const Conventions conventions = tiny_conventions();
  for (const Model& model : shrunk_catalog()) {
    const Case given = catalog_case(model, {}, false);
    const Logits logits = run_unsharded(given);
    double surprise = 0;
    std::size_t row = 0;
    for (const std::vector<int>& text : given.texts) {
      for (std::size_t at = 1; at < text.size(); ++at, ++row) {
        double sum = 0;
        for (const double logit : logits[row]) sum += std::exp(logit);
        surprise += std::log(sum) - logits[row][text[at]];
      }
      ++row;
    }
    Scorer scorer(model, conventions, kWeights, given.texts);
    EXPECT_NEAR(std::log(scorer.score({})[0].perplexity), surprise / (row - given.texts.size()), 1e-4)
        << model.name;
  }
}

TEST(Tower, GivesOneGpusLogitsAndReadsEveryPicture) {
  const Attention sees{.heads = 4, .kv_heads = 4, .head_dim = 3, .causal = false};
  Model model = tiny_models()[0];
  model.vision = std::make_shared<Tower>(Tower{.hidden = 10,
                                               .patch_inputs = 12,
                                               .blocks = {{sees}, {DenseFfn{9, false}}},
                                               .projector = {{10, 7}, {7, model.hidden}}});
  Conventions conventions = tiny_conventions();
  conventions.tower =
      std::make_shared<Conventions>(Conventions{.pictures = {.side = 4, .patch = 2, .placeholder = 50}});
  Random random(8, "pixels");
  std::vector<float> pixels(2 * conventions.tower->pictures.values());
  for (float& value : pixels) value = static_cast<float>(random.uniform());
  const auto logits_on = [&](const Layout& layout) {
    Worker worker(rack(), model, conventions, kWeights,
                  lower_ranks(model, layout,
                              {.activations = Format::fp32, .cache = Format::fp32, .with_vision = true}));
    const int sequence = worker.open(layout.dp - 1, 10);
    worker.see(sequence, pixels);
    worker.step(std::vector<Feed>{{sequence, {1, 50, 50}, 0}});
    return worker.step(std::vector<Feed>{{sequence, {50, 50, 2, 50, 50, 50, 50}}});
  };
  const Logits expected = logits_on({});
  EXPECT_LT(error_of(logits_on({.tp = 4, .dp = 2, .pp = 3}), expected), kTolerance);
  // Six ranks do not split the tower's heads, so each runs all of it.
  EXPECT_LT(error_of(logits_on({.tp = 6}), expected), kTolerance);
  pixels.back() += 1;
  EXPECT_GT(error_of(logits_on({}), expected), 1e-3);
}

}  // namespace
}  // namespace racktwin::emulator
