#include "racktwin/emulator/executor.hpp"

#include <type_traits>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/parallel.hpp"

namespace racktwin::emulator {
namespace {

// Of a rank's share of a sequence.
struct CacheSize {
  Store store = Store::entries;
  int entries = 0;
  int width = 0;
  Bytes bytes;
};

int entry_width(const Attention& shard) {
  return shard.kv_heads * (shard.head_dim + shard.value_width());
}
int entry_width(const LatentAttention& shard) {
  return shard.kv_rank + shard.rope_dim;
}
int entry_width(const auto& shard) {
  return shard.head_dim;
}

// Those that the segment itself writes.
std::vector<CacheSize> cache_sizes(const Segment& segment, int tokens, Format format) {
  std::vector<CacheSize> sizes;
  const auto add = [&](Store store, int entries, int width) {
    sizes.push_back({store, entries, width, 1.0 * entries * width * bytes_per_element(format)});
  };
  for (const Op& op : segment.ops) {
    if (const auto* write = std::get_if<WriteCache>(&op.action)) {
      add(Store::entries, write->share.entries_among(tokens),
          std::visit([](const auto& shard) { return entry_width(shard); }, write->shard));
      const auto* compressed = std::get_if<CompressedAttention>(&write->shard);
      if (compressed != nullptr && compressed->compresses())
        add(Store::compressed, tokens / compressed->ratio, compressed->head_dim);
    }
    if (const auto* select = std::get_if<Select>(&op.action);
        select != nullptr && select->indexer.keeps_keys())
      add(Store::index_keys, select->share.entries_among(tokens) / select->ratio, select->indexer.head_dim);
    const auto* mix = std::get_if<Mix>(&op.action);
    if (const auto* shard = mix == nullptr ? nullptr : std::get_if<Recurrent>(&mix->shard)) {
      sizes.push_back({Store::state, 1,
                       shard->width() * shard->state_dim + shard->conv_channels() * (shard->conv_kernel - 1),
                       cache_of(*shard, format).fixed});
    }
  }
  return sizes;
}

// Routing is done in FP32, since a rounded score changes the choice of experts.
Format output_format(const RankOp& on) {
  const bool routes = std::holds_alternative<Route>(on.op.action) ||
                      (!on.op.weights.empty() && on.op.weights[0].role == Role::router);
  return routes ? Format::fp32 : on.program.activations;
}

}  // namespace

RankVisit::RankVisit(const Program& own, const Pass& pass, const Visit& visit, WeightStore& store,
                     Stores earlier)
    : program(&own),
      segment(&pass.segments[visit.segment]),
      block(visit.block),
      in_tower(&pass == &own.vision),
      weights(store.hold(*segment, block, in_tower)),
      stores(std::move(earlier)) {
  for (const CacheSize& size : cache_sizes(*segment, 0, own.cache))
    stores[size.store] = std::make_shared<BlockCaches>();
}

Bytes RankVisit::cache_bytes(int tokens) const {
  Bytes total;
  for (const CacheSize& size : cache_sizes(*segment, tokens, program->cache)) total += size.bytes;
  return total;
}

void RankVisit::open_cache(PooledMemory& pool, int sequence, int tokens) {
  const int gpu = index_of(program->layout, program->rank);
  for (const auto& [store, entries, width, bytes] : cache_sizes(*segment, tokens, program->cache)) {
    const std::size_t count = std::size_t{1} * entries * width;
    Cache& cache = (*stores.at(store))[sequence] = {pool.allocate(Place::hbm(gpu), count, bytes, "a cache")};
    cache.entries = {pool.local(gpu, cache.memory.address(), count).data(), static_cast<std::size_t>(entries),
                     static_cast<std::size_t>(width)};
  }
}

void RankVisit::close_cache(int sequence) {
  for (const auto& [store, caches] : stores) caches->erase(sequence);
}

template <typename Kind>
void Executor::run_op(std::span<const RankOp> stage, const Kind& action) {
  if constexpr (requires { transfers_.run(stage, action); }) {
    transfers_.run(stage, action);
  } else {
    std::vector<const RankOp*> busy;
    for (const RankOp& on : stage) {
      RowList rows =
          on.op.rows == Rows::routed ? on.inputs[0]->rows : on.step.rows(on.op.rows, on.program.rank);
      on.output =
          make_activation(pool_, gpu_of(on), on.op.rows, std::move(rows), on.op.width, output_format(on));
      // A rank with no tokens of its own may have others' to keep.
      if (!on.output.rows.empty() || std::is_same_v<Kind, WriteCache> || std::is_same_v<Kind, Select>)
        busy.push_back(&on);
    }
    parallel_for(busy.size(), [&](std::size_t index) {
      const RankOp& on = *busy[index];
      compute(on, std::get<Kind>(on.op.action));
      // Mix rounds its own results, a View changes nothing, and choices are whole numbers.
      if (!std::is_same_v<Kind, Mix> && !std::is_same_v<Kind, Select> && !std::is_same_v<Kind, View>)
        round_values(on.output.values, on.output.format);
    });
  }
}

void Executor::run(std::span<RankVisit> stage, const Step& step, std::span<Flow> flows) {
  const std::vector<Op>& ops = stage.front().segment->ops;
  const Conventions& conventions = stage.front().in_tower ? *conventions_.tower : conventions_;
  std::vector<std::vector<std::shared_ptr<Activation>>> values(stage.size());
  const auto find = [&](std::size_t member, Value value) -> const Activation* {
    if (value == kNothing) return nullptr;
    expect_fit(value != kResidual || flows[member].residual, "the first segment reads a residual stream");
    return (value == kResidual ? flows[member].residual : values[member][value]).get();
  };
  for (std::size_t at = 0; at < ops.size(); ++at) {
    check_interrupt();
    if (const auto* view = std::get_if<View>(&ops[at].action);
        view != nullptr && view->recalls != Carried::nothing) {
      for (std::size_t member = 0; member < stage.size(); ++member)
        values[member].push_back(flows[member].carried.at(view->recalls));
      continue;
    }
    std::vector<RankOp> ranks;
    ranks.reserve(stage.size());
    for (std::size_t member = 0; member < stage.size(); ++member) {
      const RankVisit& visit = stage[member];
      const Op& op = visit.segment->ops.at(at);
      ranks.push_back({*visit.program,
                       op,
                       step,
                       conventions,
                       conventions.of(visit.block),
                       visit.weights[at],
                       visit.stores,
                       {find(member, op.inputs[0]), find(member, op.inputs[1])},
                       *values[member].emplace_back(std::make_shared<Activation>())});
      if (op.keeps != Carried::nothing) flows[member].carried[op.keeps] = values[member].back();
    }
    std::visit([&](const auto& action) { run_op(ranks, action); }, ops[at].action);
    if (watcher_) std::ranges::for_each(ranks, std::cref(watcher_));
  }
  for (std::size_t member = 0; member < stage.size(); ++member)
    flows[member].residual = values[member].back();
}

}  // namespace racktwin::emulator
