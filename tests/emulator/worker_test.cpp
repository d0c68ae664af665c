#include "racktwin/emulator/worker.hpp"

#include <set>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/cost/traffic.hpp"
#include "racktwin/emulator/generate.hpp"
#include "racktwin/model/parts.hpp"
#include "runs.hpp"
#include "support/support.hpp"

namespace racktwin::emulator {
namespace {

Case random_case(Random& random, int most_gpus) {
  static const std::vector<Model> models = tiny_models();
  Case made{models[random.between(0, 2)]};
  Layout& layout = made.layout;
  do {
    layout = {random.between(1, 6), random.between(1, 4), random.between(1, 3), random.between(1, 3)};
    layout.ep = random.uniform() < 0.4 ? layout.stage_ranks() : random.between(1, 6);
    if (made.model.tied_embeddings) layout.ep = 1;
  } while (layout.gpus() > most_gpus || layout.stage_ranks() % layout.ep != 0 ||
           !layout_obstacle(made.model, layout).empty());
  made.options.redundant_experts = random.between(0, 1) * random.between(1, 9);
  made.algorithm = std::array{Algorithm::direct, Algorithm::ring, Algorithm::in_switch}[random.between(0, 2)];
  for (int sequence = random.between(1, 3); sequence > 0; --sequence) {
    made.lanes.push_back(random.between(0, layout.dp - 1));
    made.texts.push_back(random_ids(random, random.between(4, 9)));
  }
  made.chunk = random.between(2, 7);
  return made;
}

// Tensor ranks divide the cache, or context ranks gather keys. The texts are long enough for a chunk to
// follow a cached prefix, and unequal, so that some prefill while others decode.
Case split_case(Random& random, int most_gpus) {
  const bool divides = random.uniform() < 0.6;
  Case made;
  do {
    made = random_case(random, most_gpus);
    if (divides) made.layout.dcp = usable_dcp(made.model, made.layout, random.between(2, 6));
  } while ((divides ? made.layout.dcp : made.layout.cp) == 1);
  made.options.gathers_keys = true;
  made.options.folds_prefill = random.uniform() < 0.5;
  made.chunk = random.between(2, 5);
  for (std::vector<int>& text : made.texts) text = random_ids(random, random.between(8, 16));
  return made;
}

TEST(Worker, RandomLayoutsEqualTheUnshardedResult) {
  Random random(1, "layouts");
  for (int trial = 0; trial < (testing::kSanitized ? 8 : 120); ++trial) {
    const Case given = random_case(random, testing::kSanitized ? 24 : 72);
    EXPECT_LT(error_of(run_batch(given, given.programs()), run_unsharded(given)), kTolerance) << given.name();
  }
}

TEST(Worker, DividedCachesAndGatheredKeysEqualTheUnshardedResult) {
  Random random(5, "layouts");
  for (int trial = 0; trial < (testing::kSanitized ? 6 : 60); ++trial) {
    const Case given = split_case(random, 24);
    EXPECT_LT(error_of(run_batch(given, given.programs()), run_unsharded(given)), kTolerance) << given.name();
  }
}

TEST(Worker, ShardsSeeTheRoundingOfTheWholeTensor) {
  Random random(2, "layouts");
  for (const Format format : {Format::fp8, Format::fp8_block, Format::nvfp4, Format::mxfp4}) {
    Case given = random_case(random, 12);
    const Logits exact = run_unsharded(given);
    set_format(given.model, "weights", {format, true});
    const Logits rounded = run_unsharded(given);
    EXPECT_GT(error_of(rounded, exact), 1e-3) << name_of(format);
    EXPECT_LT(error_of(run_batch(given, given.programs()), rounded), kTolerance) << given.name();
  }
}

TEST(Worker, RemovingAnyOneTransferFails) {
  Random random(3, "layouts");
  std::set<std::pair<std::size_t, int>> kinds;
  for (int trial = 0; trial < (testing::kSanitized ? 2 : 32); ++trial) {
    const Case given = trial < 24 ? random_case(random, 16) : split_case(random, 8);
    const std::vector<Program> programs = given.programs();
    const Logits expected = run_unsharded(given);
    ASSERT_FALSE(fails(given, programs, expected)) << given.name();
    for (int stage = 0; stage < given.layout.pp; ++stage) {
      const auto& segments = programs[index_of(given.layout, {.pp = stage})].forward.segments;
      for (std::size_t segment = 0; segment < segments.size(); ++segment) {
        for (std::size_t at = 0; at < segments[segment].ops.size(); ++at) {
          const Op& op = segments[segment].ops[at];
          if (!crosses_fabric(op)) continue;
          const auto* collective = std::get_if<Communicate>(&op.action);
          kinds.emplace(op.action.index(), collective ? static_cast<int>(collective->collective) : 0);
          EXPECT_TRUE(fails(given, without(programs, stage, segment, at), expected))
              << given.name() << ": stage " << stage << ", segment " << segment << ", op " << at;
        }
      }
    }
  }
  // Four collectives, the exchange and the relay.
  EXPECT_GE(kinds.size(), testing::kSanitized ? 2 : 6);
}

// What cost charges for this op, told once by its whole group. Visits are counted from the run's own routes.
Bytes charged(const RankOp& on, Algorithm algorithm, double& visits) {
  const Program& program = on.program;
  const auto charge = [&](std::size_t rows) {
    return fabric_bytes(on.op, program.layout, program.activations, static_cast<double>(rows), algorithm);
  };
  if (const auto* collective = std::get_if<Communicate>(&on.op.action)) {
    if (members(program.layout, program.rank, collective->group).front() != gpu_of(on)) return {};
    return charge(on.step.rows(collective->whole_rows, program.rank).size());
  }
  const auto* exchange = std::get_if<Exchange>(&on.op.action);
  if (exchange == nullptr) return charge(on.step.rows(Rows::local, program.rank).size());
  const Activation& routes = *on.inputs[1];
  std::set<std::pair<std::size_t, int>> pairs;
  for (std::size_t row = 0; row < routes.rows.size(); ++row) {
    for (int choice = 0; choice < exchange->top_k; ++choice) {
      const int expert = chosen_expert(routes.values.row(row), choice);
      const int rank = exchange->slots.rank_for(expert, on.step[routes.rows[row]].position);
      if (rank != exchange->slots.rank) pairs.emplace(row, rank);
    }
  }
  if (exchange->direction == Exchange::Direction::dispatch)
    visits += static_cast<double>(pairs.size()) * exchange->top_k;
  return charge(pairs.size());
}

TEST(Worker, TheFabricCarriesTheBytesThatCostCharges) {
  Random random(4, "layouts");
  constexpr std::array kFormats = {Format::fp32,      Format::bf16,  Format::fp8,
                                   Format::fp8_block, Format::nvfp4, Format::mxfp4};
  for (int trial = 0; trial < (testing::kSanitized ? 6 : 108); ++trial) {
    Case given = trial < 72 ? random_case(random, 24) : split_case(random, 24);
    const Format format = kFormats[trial % kFormats.size()];
    given.model = with_precision(given.model, format);
    if (format != Format::fp32) {
      given.options.activations = Format::bf16;
      given.options.cache = Format::fp8;
    }
    Bytes expected;
    double choices = 0;
    const auto watch = [&](Worker& worker) {
      worker.executor().watch([&](const RankOp& on) { expected += charged(on, given.algorithm, choices); });
    };
    run_batch(given, given.programs(), watch, [&](Worker& worker) {
      // An expert's number and its weight go with each choice.
      const double routes = choices * 8;
      EXPECT_EQ(worker.executor().route_bytes().value(), routes) << given.name();
      EXPECT_EQ(worker.memory().traffic().fabric().value(), expected.value() + routes) << given.name();
    });
  }
}

TEST(Worker, AModelTooLargeForOneGpuRunsOnMany) {
  const Model model = tiny_models()[1];
  System small = rack();
  small.gpu.hbm = weight_bytes(model) / 2;
  const std::vector<std::vector<int>> prompts = {{3, 1, 4}};
  const auto ids_on = [&](const System& system, Layout layout) {
    Worker worker(system, model, tiny_conventions(), kWeights, lower_ranks(model, layout, kExact));
    EXPECT_LE(worker.memory().most_hbm_used(), system.gpu.hbm);
    return generate(worker, prompts, {.max_tokens = 4})[0].ids;
  };
  try {
    ids_on(small, {});
    ADD_FAILURE() << "the weights fitted";
  } catch (const Infeasible& error) {
    EXPECT_TRUE(testing::contains(error.what(), show(weight_bytes(model) / 2) + " short"));
  }
  EXPECT_EQ(ids_on(small, {.tp = 4, .dp = 2, .cp = 3, .pp = 3, .ep = 6}), ids_on(rack(), {}));
}

TEST(Worker, ChargesWeightsAndCacheAtTheirFormatsAndShardsTheCache) {
  const Model model = with_precision(tiny_models()[2], Format::nvfp4);
  Worker worker(rack(), model, tiny_conventions(), kWeights,
                lower_ranks(model, {.dp = 2, .cp = 2}, {Format::bf16, Format::fp8}));
  Worker alone(rack(), model, tiny_conventions(), kWeights, lower_ranks(model, {}, {}));
  EXPECT_EQ(alone.memory().used(Place::hbm(0)), weight_bytes(model));

  const auto used = [&](int gpu) { return worker.memory().used(Place::hbm(gpu)); };
  const std::array before = {used(0), used(2), used(3)};
  const int sequence = worker.open(1, 101);
  EXPECT_EQ(used(0), before[0]);
  EXPECT_EQ(used(2) - before[1], cache_bytes(model, 51, Format::fp8));
  EXPECT_EQ(used(3) - before[2], cache_bytes(model, 50, Format::fp8));
  worker.close(sequence);
  EXPECT_EQ(used(2), before[1]);
}

TEST(Worker, AWorkerWiderThanADomainUsesTheScaleOutNetwork) {
  const Model model = tiny_models()[0];
  Worker worker(load_system("hgx-b200"), model, tiny_conventions(), kWeights,
                lower_ranks(model, {.tp = 6, .pp = 2}, kExact));
  worker.step(std::vector<Feed>{{worker.open(0, 3), {1, 2, 3}}});
  // Six ranks each pass three rows of the residual stream.
  EXPECT_EQ(worker.memory().traffic().scale_out.value(), 6 * 3 * model.hidden * 4);
}

TEST(Generate, StopsAtAnEndTokenAndRefusesUnknownIds) {
  const Model model = tiny_models()[0];
  Worker worker(rack(), model, tiny_conventions(), kWeights, lower_ranks(model, {.dp = 2}, kExact));
  std::vector<std::vector<int>> prompts = {{5, 6, 7, 8, 9}, {1}};
  const std::vector<Generation> free = generate(worker, prompts, {.max_tokens = 6, .chunk_tokens = 2});
  EXPECT_EQ(free[1].ids.size(), 6);
  const Generation stopped = generate(worker, prompts, {.max_tokens = 6, .end_tokens = {free[0].ids[0]}})[0];
  EXPECT_TRUE(stopped.ended);
  EXPECT_EQ(stopped.ids, std::vector{free[0].ids[0]});
  prompts = {{kTinyVocabulary}};
  EXPECT_TRUE(testing::refuses([&] { generate(worker, prompts, {}); }, "outside the model's vocabulary"));
}

}  // namespace
}  // namespace racktwin::emulator
