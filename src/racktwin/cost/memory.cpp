#include "racktwin/cost/memory.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/cost/traffic.hpp"

namespace racktwin {
namespace {

// Tokens that an expert rank gets under even routing.
double routed_rows(const ExpertSlots& slots, int top_k, const Batch& batch, const Layout& layout) {
  return count_rows(Rows::worker, batch, layout) * std::min(1.0, 1.0 * top_k / slots.ranks);
}

// The op's output, and its own scratch space.
Bytes live_bytes(const Op& op, const Program& program, const Batch& batch) {
  const Bytes element = bytes_per_element(op.rows == Rows::sampled ? Format::fp32 : program.activations);
  if (const auto* run = std::get_if<RunExperts>(&op.action)) {
    const double assignments =
        count_rows(Rows::worker, batch, program.layout) * run->block.top_k / run->slots.ranks;
    return assignments * (2 * op.width + 3 * run->block.width) * element;
  }
  // Dispatch writes into its buffer.
  return op.rows == Rows::routed ? Bytes() : count_rows(op.rows, batch, program.layout) * op.width * element;
}

Bytes peak_activations(const Segment& segment, const Program& program, const Batch& batch) {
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
    peak = std::max(peak, live);
  }
  return peak;
}

// Transfers are double-buffered.
Bytes buffer_bytes(const Op& op, const Program& program, const Batch& batch) {
  double rows = count_rows(op.rows, batch, program.layout);
  if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
    rows = routed_rows(exchange->slots, exchange->top_k, batch, program.layout);
  } else if (const auto* collective = std::get_if<Communicate>(&op.action)) {
    rows = count_rows(collective->whole_rows, batch, program.layout);
  }
  return 2 * rows * row_bytes(op, program.activations);
}

}  // namespace

CacheFootprint::CacheFootprint(const Program& program, bool frees_outside_window) {
  for (const Pass* pass : {&program.forward, &program.draft}) {
    for (const Segment& segment : pass->segments) {
      for (const Op& op : segment.ops) {
        const auto* mix = std::get_if<Mix>(&op.action);
        if (mix == nullptr) continue;
        const CacheShape shape =
            std::visit([&](const auto& block) { return cache_of(block, program.cache); }, mix->shard);
        add(shape, segment.repeats, program.layout.cp, frees_outside_window);
      }
    }
  }
}

void CacheFootprint::add(CacheShape shape, int repeats, int cp, bool frees_outside_window) {
  if (!frees_outside_window) shape.per_token += std::exchange(shape.per_window_token, Bytes());
  layers_ += repeats;
  per_token_ += shape.per_token * repeats / cp;
  if (shape.per_window_token == Bytes() && shape.fixed == Bytes()) return;
  bounded_.push_back({.per_window_token = shape.per_window_token * repeats / cp,
                      .window = shape.window,
                      .fixed = shape.fixed * repeats});
}

Bytes CacheFootprint::at(double tokens) const {
  Bytes total = per_token_ * tokens;
  for (const CacheShape& shape : bounded_) total += shape.at(tokens);
  return total;
}

Bytes cache_budget(const CachePolicy& policy, std::optional<double> utilization, Bytes hbm, Bytes weights,
                   Bytes working) {
  const double fraction = utilization.value_or(policy.fraction);
  const Bytes free = hbm - weights - working;
  switch (policy.fraction_of) {
    case CachePolicy::Fraction::total:
      return hbm * fraction - weights - working;
    case CachePolicy::Fraction::weights_and_cache:
      return std::min(
          {hbm * fraction - weights, free, utilization ? free : hbm - weights - policy.least_reserve});
    case CachePolicy::Fraction::free:
      break;
  }
  return std::min(free, free * fraction);
}

RankMemory rank_memory(const Program& program, const CachePolicy& policy, const MemoryLimits& limits) {
  RankMemory memory{.runtime = policy.runtime, .footprint = {program, policy.frees_outside_window}};
  for (const Pass* pass : {&program.forward, &program.draft}) {
    for (const Segment& segment : pass->segments) {
      memory.activations =
          std::max(memory.activations, peak_activations(segment, program, limits.largest_step));
      for (const Op& op : segment.ops) {
        memory.buffers = std::max(memory.buffers, buffer_bytes(op, program, limits.largest_step));
        for (const WeightSlice& slice : op.weights) {
          if (slice.borrowed) continue;
          const Bytes elements(static_cast<double>(slice.elements()) *
                               traits(slice.format.format).element_bits / 8);
          memory.weights += elements * segment.repeats;
          memory.scales += (slice.bytes() - elements) * segment.repeats;
        }
      }
    }
  }
  memory.offloaded = std::min(limits.most_offloaded, memory.weights + memory.scales);
  memory.cache =
      cache_budget(policy, limits.utilization, limits.hbm, memory.weights + memory.scales - memory.offloaded,
                   memory.activations + memory.buffers + memory.runtime);
  return memory;
}

RankMemory tightest_stage(std::span<const Program> stages, const CachePolicy& policy,
                          const MemoryLimits& limits, double tokens) {
  std::vector<RankMemory> all;
  all.reserve(stages.size());
  for (const Program& stage : stages) all.push_back(rank_memory(stage, policy, limits));
  return *std::ranges::min_element(all, {}, [&](const RankMemory& memory) {
    return memory.cache < Bytes() ? memory.cache.value()
                                  : memory.cache / std::max(memory.footprint.at(tokens), kByte);
  });
}

}  // namespace racktwin
