#include "racktwin/cost/memory.hpp"

#include <vector>

#include "racktwin/cost/loaded_weights.hpp"
#include "racktwin/cost/traffic.hpp"

namespace racktwin {
namespace {

// DeepEP's low-latency mode keeps two buffers to send from and two to receive in.
constexpr int kLowLatencyBuffers = 4;

// The op's output. What is routed lies in the exchange's buffers.
Bytes live_bytes(const Op& op, const Program& program, const Batch& batch) {
  const Bytes element = bytes_per_element(op.rows == Rows::sampled ? Format::fp32 : program.activations);
  if (op.rows == Rows::routed || std::holds_alternative<View>(op.action)) return {};
  return count_rows(op.rows, batch, program.layout) * op.width * element;
}

// Dense latent attention expands cached entries to every head's keys and values.
Bytes expanded_bytes(const Op& op, const Program& program, int entries) {
  const auto* mix = std::get_if<Mix>(&op.action);
  const auto* latent = mix == nullptr ? nullptr : std::get_if<LatentAttention>(&mix->shard);
  if (latent == nullptr || latent->indexer.top_k > 0 || op.weights.empty()) return {};
  return bytes_per_element(program.activations) * entries * latent->heads *
         (latent->nope_dim + latent->value_dim);
}

Bytes peak_activations(const Segment& segment, const Program& program, const Batch& batch,
                       int expanded_entries) {
  const std::vector<Op>& ops = segment.ops;
  std::vector<std::size_t> last_use(ops.size());
  for (std::size_t at = 0; at < ops.size(); ++at) {
    last_use[at] = at;
    for (const Value input : ops[at].inputs) {
      if (input >= 0) last_use[input] = at;
    }
  }
  const Bytes residual = live_bytes(ops.back(), program, batch);
  Bytes peak;
  for (std::size_t at = 0; at < ops.size(); ++at) {
    Bytes live = ops.back().rows == Rows::local ? residual : Bytes();
    for (std::size_t made = 0; made <= at; ++made) {
      if (last_use[made] >= at) live += live_bytes(ops[made], program, batch);
    }
    peak = std::max(peak, live + expanded_bytes(ops[at], program, expanded_entries));
  }
  return peak;
}

// The most that any op of the program gives.
template <typename Size>
Bytes largest(const Program& program, Size size_of) {
  Bytes most;
  for (const Pass* pass : {&program.forward, &program.draft}) {
    for (const Segment& segment : pass->segments) {
      for (const Op& op : segment.ops) most = std::max(most, size_of(op));
    }
  }
  return most;
}

// The sampler runs once the blocks' values are freed. One workspace, for the experts and the indexer, is kept
// throughout.
Bytes activation_bytes(const Program& program, const MemoryLimits& limits, const MemoryRules& rules) {
  const Batch& batch = limits.largest_step;
  const WorkingMemory& working = rules.working;
  const double sequences =
      (batch.decode_sequences * program.layout.pp + batch.prefill_ending) / program.layout.cp;
  Bytes peak = largest(program, [&](const Op& op) {
    return op.rows == Rows::sampled ? Bytes(sequences * op.width * working.logit_bytes) : Bytes();
  });
  for (const Pass* pass : {&program.forward, &program.draft}) {
    for (const Segment& segment : pass->segments)
      peak = std::max(peak, peak_activations(segment, program, batch, rules.expanded_entries));
  }
  // Engines profile a tower on as many image tokens as a step has, and commonly four patches make one.
  constexpr double kUsualMerge = 4;
  const Batch encoding =
      Batch{.patches = kUsualMerge * batch.prefill_tokens, .pieces = 1, .merged_tokens = batch.prefill_tokens}
          .encoding();
  for (const Segment& segment : program.vision.segments)
    peak = std::max(peak, peak_activations(segment, program, encoding, 0));
  const Bytes scratch = largest(program, [&](const Op& op) {
    if (const auto* select = std::get_if<Select>(&op.action))
      return index_entry(select->indexer) * rules.gathered_contexts * limits.context / select->ratio;
    const auto* run = std::get_if<RunExperts>(&op.action);
    if (run == nullptr) return Bytes();
    const double assignments =
        count_rows(Rows::worker, batch, program.layout) * run->block.top_k / run->slots.ranks;
    return assignments * (2 * op.width + 3 * run->block.width) * bytes_per_element(program.activations) *
           working.expert_scratch_share;
  });
  return peak + scratch;
}

// One direction of the exchange. Fixed buffers have room for every token of the worker. DeepEP instead takes
// what comes, which is even here, and keeps buffers for decode steps with room at every expert.
Bytes exchange_bytes(const Op& op, const Exchange& exchange, const Program& program, const Batch& batch,
                     const MemoryRules& rules) {
  const Layout& layout = program.layout;
  const Bytes row = row_bytes(op, program.activations);
  const Bytes every_token = count_rows(Rows::worker, batch, layout) * row;
  if (rules.most_low_latency_tokens == 0) return every_token;
  const Bytes arriving = every_token * std::min(1.0, 1.0 * exchange.top_k / exchange.slots.ranks);
  if (exchange.direction == Exchange::Direction::dispatch) return arriving;
  const double decoding =
      std::min<double>(batch.decode_tokens() / (layout.tp * layout.cp), rules.most_low_latency_tokens);
  return arriving + kLowLatencyBuffers * decoding * exchange.slots.slots() * row;
}

Bytes buffer_bytes(const Program& program, const Batch& batch, const MemoryRules& rules) {
  const auto one_way = [&](Exchange::Direction direction) {
    return largest(program, [&](const Op& op) {
      const auto* exchange = std::get_if<Exchange>(&op.action);
      return exchange != nullptr && exchange->direction == direction
                 ? exchange_bytes(op, *exchange, program, batch, rules)
                 : Bytes();
    });
  };
  // Other transfers are double-buffered. Logits are gathered into the sampler's own memory.
  const Bytes others = largest(program, [&](const Op& op) {
    if (std::holds_alternative<Exchange>(op.action) || op.rows == Rows::sampled) return Bytes();
    const auto* collective = std::get_if<Communicate>(&op.action);
    const Rows rows = collective == nullptr ? op.rows : collective->whole_rows;
    return 2 * count_rows(rows, batch, program.layout) * row_bytes(op, program.activations);
  });
  return std::max(others, one_way(Exchange::Direction::dispatch) + one_way(Exchange::Direction::combine));
}

// The cosines and sines of one position. Compressed attention has two sets, in FP32.
Bytes rotary_row(const Op& op, const CacheLayout& layout) {
  const auto* mix = std::get_if<Mix>(&op.action);
  if (mix == nullptr || std::holds_alternative<Recurrent>(mix->shard)) return {};
  if (const auto* plain = std::get_if<Attention>(&mix->shard))
    return plain->head_dim * bytes_per_element(Format::bf16);
  if (const auto* latent = std::get_if<LatentAttention>(&mix->shard))
    return latent->rope_dim * bytes_per_element(Format::bf16);
  return 2 * layout.compressed_rotary_dim * bytes_per_element(Format::fp32);
}

struct RuntimeParts {
  Bytes driver, context, communicator, rotary_tables, workspace, graphs;

  Bytes total() const { return driver + context + communicator + rotary_tables + workspace + graphs; }
};

RuntimeParts runtime_parts(const Program& program, const Platform& platform, const MemoryLimits& limits) {
  if (const std::optional<Bytes>& given = platform.engine.cache.runtime) return {.workspace = *given};
  const MemoryRules& rules = platform.memory;
  const auto blocks = static_cast<double>(program.forward.visits.size() + program.draft.visits.size());
  return {
      .driver = rules.driver,
      .context = rules.context,
      .communicator = program.layout.stage_ranks() > 1 ? rules.working.communicator_gib * kGibibyte : Bytes(),
      .rotary_tables =
          limits.positions * largest(program, [&](const Op& op) { return rotary_row(op, rules.cache); }),
      .workspace = rules.working.workspace_gib * kGibibyte,
      .graphs = rules.block_graphs * blocks *
                std::min(1.0, limits.largest_step.decode_tokens() / rules.largest_graph)};
}

// `used` is all but the cache.
CacheBudget budget_of(const Platform& platform, Bytes weights, Bytes used, const RuntimeParts& runtime) {
  const Bytes usable = platform.system.gpu.hbm - runtime.driver;
  const Bytes free = platform.system.gpu.hbm - used;
  switch (platform.engine.cache.fraction_of) {
    case CachePolicy::Fraction::total: {
      const Bytes unseen =
          runtime.driver + runtime.context + (platform.memory.counts_graphs ? Bytes() : runtime.graphs);
      return {.whole = usable, .taken = used - unseen, .free = free};
    }
    case CachePolicy::Fraction::weights_and_cache:
      // Of what is free just before the model is loaded.
      return {.whole = usable - runtime.context - runtime.communicator,
              .taken = weights + runtime.rotary_tables,
              .free = free};
    case CachePolicy::Fraction::free:
      break;
  }
  return {.whole = free, .free = free};
}

}  // namespace

RankMemory rank_memory(const Program& program, const Platform& platform, const MemoryLimits& limits) {
  const CachePolicy& policy = platform.engine.cache;
  const MemoryRules& rules = platform.memory;
  const LoadedWeights loaded = loaded_weights(program, rules.weights);
  const RuntimeParts runtime = runtime_parts(program, platform, limits);
  RankMemory memory{.weights = loaded.elements + limits.adapters,
                    .scales = loaded.scales,
                    .offloaded = std::min(limits.most_offloaded, loaded.elements + loaded.scales),
                    .activations = activation_bytes(program, limits, rules),
                    .buffers = buffer_bytes(program, limits.largest_step, rules),
                    .runtime = runtime.total(),
                    .footprint = {program, rules.cache, policy.frees_outside_window}};
  const Bytes weights = memory.weights + memory.scales - memory.offloaded;
  memory.budget =
      budget_of(platform, weights, weights + memory.activations + memory.buffers + memory.runtime, runtime);
  memory.fraction = limits.utilization.value_or(policy.fraction);
  memory.cache = memory.budget.at(memory.fraction);
  if (!limits.utilization && policy.fraction_of == CachePolicy::Fraction::weights_and_cache)
    memory.cache = std::min(memory.cache, platform.system.gpu.hbm - weights - policy.least_reserve);
  return memory;
}

RankMemory tightest_stage(std::span<const Program> stages, const Platform& platform,
                          const MemoryLimits& limits, double tokens) {
  std::vector<RankMemory> all;
  all.reserve(stages.size());
  for (const Program& stage : stages) all.push_back(rank_memory(stage, platform, limits));
  return *std::ranges::min_element(all, {}, [&](const RankMemory& memory) {
    return memory.cache < Bytes() ? memory.cache.value()
                                  : memory.cache / std::max(memory.footprint.at(tokens), kByte);
  });
}

}  // namespace racktwin
