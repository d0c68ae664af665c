#include "racktwin/emulator/executor.hpp"

#include <type_traits>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/parallel.hpp"

namespace racktwin::emulator {
namespace {

// Of a rank's share of a sequence. Nothing if the segment keeps no cache.
struct CacheSize {
  std::size_t entries = 0;
  std::size_t width = 0;
};

CacheSize cache_size(const Segment& segment, int tokens) {
  for (const Op& op : segment.ops) {
    const auto* write = std::get_if<WriteCache>(&op.action);
    if (write == nullptr) continue;
    const CacheShape shape =
        std::visit([](const auto& shard) { return cache_of(shard, Format::fp32); }, write->shard);
    return {static_cast<std::size_t>(write->share.entries_among(tokens)),
            static_cast<std::size_t>(shape.at(1) / bytes_per_element(Format::fp32))};
  }
  return {};
}

// Routing is done in FP32, since a rounded score changes the choice of experts.
Format output_format(const RankOp& on) {
  const bool routes = std::holds_alternative<Route>(on.op.action) ||
                      (!on.op.weights.empty() && on.op.weights[0].role == Role::router);
  return routes ? Format::fp32 : on.program.activations;
}

}  // namespace

RankVisit::RankVisit(const Program& own, const Visit& visit, WeightStore& store)
    : program(&own), segment(&own.forward.segments[visit.segment]), weights(store.hold(own, visit)) {}

Bytes RankVisit::cache_bytes(int tokens) const {
  const auto [entries, width] = cache_size(*segment, tokens);
  return static_cast<double>(entries * width) * bytes_per_element(program->cache);
}

void RankVisit::open_cache(PooledMemory& pool, int sequence, int tokens) {
  const auto [entries, width] = cache_size(*segment, tokens);
  if (width == 0) return;
  const int gpu = index_of(program->layout, program->rank);
  Cache& cache =
      caches[sequence] = {pool.allocate(Place::hbm(gpu), entries * width, cache_bytes(tokens), "a cache")};
  cache.entries = {pool.local(gpu, cache.memory.address(), entries * width).data(), entries, width};
}

template <typename Kind>
void Executor::run_op(std::span<const RankOp> stage, const Kind& action) {
  if constexpr (requires { transfers_.run(stage, action); }) {
    transfers_.run(stage, action);
  } else if constexpr (requires { compute(stage[0], action); }) {
    std::vector<const RankOp*> busy;
    for (const RankOp& on : stage) {
      RowList rows =
          on.op.rows == Rows::routed ? on.inputs[0]->rows : on.step.rows(on.op.rows, on.program.rank);
      on.output =
          make_activation(pool_, gpu_of(on), on.op.rows, std::move(rows), on.op.width, output_format(on));
      // A rank with no tokens of its own may have others' to keep.
      if (!on.output.rows.empty() || std::is_same_v<Kind, WriteCache>) busy.push_back(&on);
    }
    parallel_for(busy.size(), [&](std::size_t index) {
      const RankOp& on = *busy[index];
      compute(on, std::get<Kind>(on.op.action));
      // Mix rounds its own results, and a View changes nothing.
      if (!std::is_same_v<Kind, Mix> && !std::is_same_v<Kind, View>)
        round_values(on.output.values, on.output.format);
    });
  } else {
    expect_fit(false, "an op that is not emulated");
  }
}

std::vector<Activation> Executor::run(std::span<RankVisit> stage, const Step& step,
                                      std::span<const Activation> residual) {
  const std::size_t ops = stage.front().segment->ops.size();
  std::vector<std::vector<Activation>> values(stage.size());
  for (std::vector<Activation>& own : values) own.resize(ops);
  const auto find = [&](std::size_t member, Value value) -> const Activation* {
    if (value == kNothing) return nullptr;
    expect_fit(value != kResidual || !residual.empty(), "the first segment reads a residual stream");
    return value == kResidual ? &residual[member] : &values[member][value];
  };
  for (std::size_t at = 0; at < ops; ++at) {
    check_interrupt();
    std::vector<RankOp> ranks;
    ranks.reserve(stage.size());
    for (std::size_t member = 0; member < stage.size(); ++member) {
      RankVisit& visit = stage[member];
      const Op& op = visit.segment->ops.at(at);
      ranks.push_back({*visit.program,
                       op,
                       step,
                       conventions_,
                       visit.weights[at],
                       visit.caches,
                       {find(member, op.inputs[0]), find(member, op.inputs[1])},
                       values[member][at]});
    }
    std::visit([&](const auto& action) { run_op(ranks, action); }, ranks.front().op.action);
    if (watcher_) std::ranges::for_each(ranks, std::cref(watcher_));
  }
  std::vector<Activation> outputs;
  outputs.reserve(stage.size());
  for (std::vector<Activation>& own : values) outputs.push_back(std::move(own.back()));
  return outputs;
}

}  // namespace racktwin::emulator
