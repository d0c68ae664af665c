#include "racktwin/cost/step_cost.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// Ops that the routed experts do not need, and that do not need them: the shared expert.
std::vector<bool> side_branch(const std::vector<Op>& ops) {
  const auto experts =
      std::ranges::find_if(ops, [](const Op& op) { return std::holds_alternative<RunExperts>(op.action); });
  std::vector<bool> aside(ops.size(), experts != ops.end());
  if (experts == ops.end()) return aside;
  const auto centre = static_cast<Value>(experts - ops.begin());
  aside[centre] = false;
  for (Value at = centre; at >= 0; --at) {
    for (const Value input : ops[at].inputs) {
      if (input >= 0 && !aside[at]) aside[input] = false;
    }
  }
  for (Value at = centre + 1; at < std::ssize(ops); ++at) {
    aside[at] =
        std::ranges::none_of(ops[at].inputs, [&](Value input) { return input >= centre && !aside[input]; });
  }
  return aside;
}

// Drops what does not bear on the price, so that more ops are equal and are priced once.
PlacedOp place(const std::vector<Op>& ops, std::size_t at, bool on_side_branch) {
  PlacedOp placed{.op = ops[at], .on_side_branch = on_side_branch};
  // An op that narrows a value, such as a norm of some columns, reads only those.
  for (const Value input : std::exchange(placed.op.inputs, {kNothing, kNothing})) {
    if (input == kNothing) continue;
    const bool narrows = std::holds_alternative<Norm>(placed.op.action);
    placed.read_width += input == kResidual || narrows ? placed.op.width : ops[input].width;
  }
  if (std::holds_alternative<Embed>(placed.op.action) || std::holds_alternative<ReadCache>(placed.op.action))
    placed.read_width = placed.op.width;
  return placed;
}

// Drafting feeds one token for each sequence.
Batch drafting(Batch batch, bool with_prefill) {
  const double lanes = std::max(1.0, batch.worker_tokens / batch.tokens());
  if (!with_prefill) batch = batch.without_prefill();
  batch.decode_queries = 1;
  batch.worker_tokens = lanes * batch.tokens();
  return batch;
}

}  // namespace

StepCost::StepCost(const Platform& platform, std::span<const Program> stages,
                   std::optional<int> largest_graph)
    : timing_(&platform.engine.timing),
      ops_(platform, stages.front()),
      stages_(static_cast<int>(stages.size())),
      drafts_at_once_(stages.back().drafts_at_once),
      has_lanes_(stages.front().layout.dp > 1),
      splits_sequences_(stages.front().layout.cp > 1 || stages.front().layout.dcp > 1),
      largest_graph_(largest_graph) {
  for (int stage = 0; stage < stages_; ++stage) {
    collect(stages[stage].forward, stage, forward_);
    collect(stages[stage].draft, stage, draft_);
    collect(stages[stage].vision, stage, vision_);
  }
  for (Entries* entries : {&forward_, &draft_, &vision_}) {
    for (const Entry& entry : entries->all) {
      if (OpCost::depends_on_contexts(entry.placed.op)) entries->contextual.push_back(entry);
    }
  }
  for (const Entry& entry : forward_.all) {
    const Op& op = entry.placed.op;
    const double count = 1.0 * entry.repeats / stages_;
    const auto* mix = std::get_if<Mix>(&op.action);
    launches_.ops += count;
    if (op.work == Work::communication) launches_.transfers += count;
    if (mix != nullptr && !std::holds_alternative<Attention>(mix->shard)) launches_.composite_mixers += count;
    if (std::holds_alternative<RunExperts>(op.action)) launches_.expert_layers += count;
  }
}

void StepCost::collect(const Pass& pass, int stage, Entries& entries) const {
  for (const Segment& segment : pass.segments) {
    const std::vector<bool> aside = side_branch(segment.ops);
    for (std::size_t at = 0; at < segment.ops.size(); ++at) {
      if (std::holds_alternative<View>(segment.ops[at].action)) continue;
      PlacedOp placed = place(segment.ops, at, aside[at]);
      placed.crosses_domains =
          std::holds_alternative<Relay>(placed.op.action) && ops_.placement().crosses_after(stage);
      auto entry = std::ranges::find(entries.all, placed, &Entry::placed);
      if (entry == entries.all.end())
        entry = entries.all.insert(entry, {std::move(placed), std::vector<int>(stages_)});
      entry->repeats_by_stage[stage] += segment.repeats;
      entry->repeats += segment.repeats;
    }
  }
}

template <StepCost::Part part>
void StepCost::add_pass(StepTime& step, const std::vector<Entry>& entries, const Batch& batch,
                        double times) const {
  std::array<double, kMostStages> stage_seconds;
  std::fill_n(stage_seconds.begin(), stages_, 0);
  for (const Entry& entry : entries) {
    const OpTime op = (ops_.*part)(entry.placed, batch);
    const double repeats = times * entry.repeats;
    step[entry.placed.op.work] += op.time * repeats;
    step.fixed += op.fixed * repeats;
    step.memory_bound += op.memory_bound * repeats;
    step.arithmetic_bound += op.arithmetic_bound * repeats;
    step.wire_bound += op.wire_bound * repeats;
    for (int stage = 0; stage < stages_; ++stage)
      stage_seconds[stage] += op.time.value() * entry.repeats_by_stage[stage];
  }
  step.slowest_stage +=
      times * Seconds(*std::max_element(stage_seconds.begin(), stage_seconds.begin() + stages_));
}

template <StepCost::Part part>
void StepCost::add_passes(StepTime& step, std::vector<Entry> Entries::* which, const Batch& batch) const {
  add_pass<part>(step, forward_.*which, batch, 1);
  if (draft_.all.empty()) return;
  if (drafts_at_once_) return add_pass<part>(step, draft_.*which, batch, 1);
  add_pass<part>(step, draft_.*which, drafting(batch, true), 1);
  const int further_drafts = batch.decode_queries - 2;
  if (further_drafts > 0 && batch.decode_sequences > 0) {
    add_pass<part>(step, draft_.*which, drafting(batch, false), further_drafts);
  }
}

StepTime StepCost::price_tokens(const Batch& batch) const {
  StepTime step;
  add_passes<&OpCost::for_tokens>(step, &Entries::all, batch);
  return step;
}

Seconds StepCost::host_work(const Batch& batch) const {
  const EngineTiming& timing = *timing_;
  const double sequences = batch.decode_sequences + batch.prefill_sequences;
  const int drafts = batch.decode_sequences > 0 ? batch.decode_queries - 1 : 0;
  const double microseconds =
      timing.host_step_us + timing.host_sequence_us * sequences +
      (has_lanes_ ? timing.host_rank_sync_us : 0) + (drafts > 0 ? timing.host_speculation_us : 0) +
      drafts * (timing.host_draft_us + timing.host_draft_token_us * batch.decode_sequences);
  return microseconds * kMicrosecond + (batch.prefill_tokens > 0 ? host_prefill(batch) : Seconds());
}

Seconds StepCost::host_prefill(const Batch& batch) const {
  const EngineTiming& timing = *timing_;
  const double meeting = has_lanes_ ? timing.host_expert_sync_us * launches_.expert_layers : 0;
  return timing.host_prefill_ms * kMillisecond +
         (timing.host_prefill_token_us * batch.prefill_tokens + meeting) * kMicrosecond;
}

Seconds StepCost::eager_launching(const Batch& batch) const {
  const EngineTiming& timing = *timing_;
  const int phases = batch.prefill_tokens > 0 && batch.decode_sequences > 0 ? 2 : 1;
  return (timing.eager_launch_us * launches_.ops + timing.eager_transfer_us * launches_.transfers +
          timing.eager_mixer_us * launches_.composite_mixers * phases) *
         kMicrosecond;
}

// A tower runs outside CUDA graphs, so with few patches the GPU waits for its launches.
void StepCost::add_encoding(StepTime& step, const Batch& batch) const {
  StepTime tower;
  add_pass<&OpCost::for_tokens>(tower, vision_.all, batch.encoding(), 1);
  add_pass<&OpCost::for_contexts>(tower, vision_.contextual, batch.encoding(), 1);
  Seconds launching;
  for (const Entry& entry : vision_.all) launching += entry.repeats * timing_->eager_launch_us * kMicrosecond;
  tower.host = std::max(Seconds(), launching - tower.slowest_stage);
  tower.slowest_stage += tower.host;
  step.add(tower);
}

StepTime StepCost::price(const Batch& batch, StepTime tokens_part) const {
  StepTime& step = tokens_part;
  add_passes<&OpCost::for_contexts>(step, &Entries::contextual, batch);
  if (batch.adapters > 0) add_pass<&OpCost::for_adapters>(step, forward_.all, batch, 1);
  const bool prefills = batch.prefill_tokens > 0;
  const bool is_eager = prefills || (largest_graph_ && batch.decode_sequences > *largest_graph_);
  const Seconds launching = is_eager ? eager_launching(batch) : Seconds();
  const Seconds starved = std::max(Seconds(), launching - step.slowest_stage);
  Seconds scheduling = host_work(batch);
  scheduling += (step.slowest_stage + starved + scheduling) *
                (prefills ? timing_->prefill_stretch : timing_->decode_stretch);
  step.host = scheduling + starved * stages_;
  step.slowest_stage += scheduling + starved;
  if (batch.patches > 0) add_encoding(step, batch);
  return step;
}

std::vector<std::string> StepCost::assumptions(const Batch& batch) const {
  std::vector<std::string> guesses;
  for (const Entry& entry : forward_.all) {
    add_once(guesses, ops_.for_tokens(entry.placed, batch).assumption);
    if (OpCost::depends_on_contexts(entry.placed.op))
      add_once(guesses, ops_.for_contexts(entry.placed, batch).assumption);
  }
  for (const Entry& entry : vision_.contextual)
    add_once(guesses, ops_.for_contexts(entry.placed,
                                        {.prefill_sequences = batch.pieces, .prefill_tokens = batch.patches})
                          .assumption);
  if (splits_sequences_)
    guesses.emplace_back(
        "context parallelism is unmeasured; its kernels and collectives are priced as others are");
  if (largest_graph_ && batch.decode_sequences > 0)
    guesses.emplace_back(
        "a decode step outside CUDA graphs is assumed to launch its ops as a prefill step does");
  return guesses;
}

}  // namespace racktwin
