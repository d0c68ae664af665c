#include "racktwin/serving/worker/model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "racktwin/core/random.hpp"
#include "racktwin/cost/adapters.hpp"
#include "racktwin/serving/starting.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

// Engines halve their defaults below this.
constexpr Bytes kLargeGpu = 160 * kGibibyte;

// Engines split a prompt's queries over context ranks, and a decode pool's cache.
std::vector<Program> lower_pool(const Service& service, const PoolSettings& settings) {
  const ServingOptions& options = service.options;
  Layout layout = settings.pool.layout;
  if (settings.role == WorkerRole::encode) {
    // The tower is split by its own heads, whatever the text model's are.
    Model tower_only{
        .hidden = service.model.hidden, .blocks = {{DenseFfn{layout.tp}}}, .vision = service.model.vision};
    Program encoder = lower(tower_only, layout, {}, {.with_vision = true});
    encoder.forward = {};
    return {encoder};
  }
  if (settings.role != WorkerRole::prefill)
    layout.dcp = usable_dcp(service.model, layout, options.cache_shards);
  return lower_stages(service.model, layout,
                      {.cache = service.cache_format,
                       .with_draft = options.spec_tokens > 0,
                       .with_vision = true,
                       .redundant_experts = options.memory_of(settings.role).redundant_experts.value_or(0),
                       .gathers_tokens = gathers_tokens(service, settings.role, settings.pool.layout),
                       .gathers_keys = settings.role != WorkerRole::decode,
                       .folds_prefill = service.platform.engine.folds_split_prefill});
}

}  // namespace

WorkerModel::WorkerModel(const Service& service, const PoolSettings& settings, int typical_tokens)
    : WorkerModel(service, settings, typical_tokens, std::make_shared<const Lowered>(service, settings)) {}

WorkerModel::Lowered::Lowered(const Service& service, const PoolSettings& settings)
    : stages(lower_pool(service, settings)),
      cost(service.platform, stages, service.options.enforce_eager ? 0 : service.options.largest_graph) {}

WorkerModel::WorkerModel(const Service& service, const PoolSettings& settings, int typical_tokens,
                         std::shared_ptr<const Lowered> lowered)
    : service_(&service),
      role_(settings.role),
      layout_(settings.pool.layout),
      accept_length_(service.options.accept_length()),
      limits_(limits_of(service, settings)),
      lowered_(std::move(lowered)),
      adapter_bytes_(adapter_bytes(lowered_->stages.front(), service.options.adapters.rank)),
      memory_(tightest_stage(lowered_->stages, service.platform,
                             {largest_step(), service.options.memory_of(role_).memory_utilization,
                              service.options.offloaded_weights, service.model.max_context,
                              std::max(service.model.max_context, service.model.checkpoint_context),
                              adapter_bytes_ * adapter_slots()},
                             typical_tokens)) {
  if (const auto& need = service.options.prefill_need;
      need && role_ == WorkerRole::prefill && !service.options.memory_of(role_).memory_utilization) {
    constexpr double kSteps = 100;
    const double needed = memory_.budget.fraction_for(paged_cache(need->tokens) + need->spare).value_or(1);
    const double usual = service.platform.engine.cache.prefill_fraction.value_or(1);
    memory_.fraction = std::min(memory_.fraction, std::max(usual, std::ceil(needed * kSteps) / kSteps));
    memory_.cache = std::min(memory_.cache, memory_.budget.at(memory_.fraction));
  }
  if (const std::optional<int> most = service.options.memory_of(role_).max_cache_tokens) {
    const double typical = std::clamp(typical_tokens, 1, *most);
    memory_.cache = std::min(memory_.cache, memory_.footprint.at(typical) * (*most / typical));
  }
}

WorkerModel::Limits WorkerModel::limits_of(const Service& service, const PoolSettings& settings) {
  const Scheduler& rules = service.platform.engine.scheduler;
  const Layout& layout = settings.pool.layout;
  const int queries = service.options.spec_tokens + 1;
  const double default_batch = 1.0 * (queries > 1 ? rules.speculating_max_batch : rules.max_batch) *
                               (rules.max_batch_is_per_rank ? layout.dp : 1);
  const int batch =
      settings.max_batch.value_or(static_cast<int>(std::clamp<double>(default_batch, layout.dp, 1e8)));
  int lane_slots = divide_up(batch, layout.dp);

  int step_tokens =
      service.platform.system.gpu.hbm >= kLargeGpu ? rules.max_step_tokens : rules.small_gpu_max_step_tokens;
  if (settings.role == WorkerRole::decode)
    step_tokens = static_cast<int>(std::clamp(1.0 * lane_slots * queries, 1.0 * step_tokens, 1e7));
  step_tokens = std::max(settings.max_step_tokens.value_or(step_tokens), queries);
  if (settings.role != WorkerRole::prefill)
    lane_slots = std::min(lane_slots, step_tokens / queries * layout.pp);
  return {.max_batch = static_cast<int>(std::min<std::int64_t>(batch, std::int64_t{lane_slots} * layout.dp)),
          .lane_slots = lane_slots,
          .step_tokens = step_tokens,
          .chunks = rules.chunks_prefill || service.options.chunked_prefill || !settings.max_step_tokens ||
                    settings.role == WorkerRole::encode};
}

Batch WorkerModel::largest_step() const {
  Batch batch{.decode_queries = decode_queries()};
  if (role_ != WorkerRole::prefill) batch.decode_sequences = divide_up(lane_slots(), layout_.pp);
  if (role_ != WorkerRole::decode)
    batch.add_prefill(std::max(0.0, max_step_tokens() - batch.tokens()), 0, true);
  batch.worker_tokens = batch.tokens() * layout_.dp;
  return batch;
}

double WorkerModel::paged_tokens(int tokens) const {
  const std::int64_t page =
      std::int64_t{service_->platform.engine.cache.block_tokens} * memory_.footprint.parts();
  return static_cast<double>(round_up<std::int64_t>(tokens, page));
}

double WorkerModel::cache_tokens(double typical_tokens) const {
  const bool counts_longest = service_->platform.memory.cache.counts_longest_requests;
  const double tokens = counts_longest ? service_->model.max_context : typical_tokens;
  const Bytes each =
      counts_longest ? memory_.footprint.entries(tokens, max_step_tokens()) : memory_.footprint.at(tokens);
  return memory_.cache / std::max(each, kByte) * tokens * layout_.dp;
}

Bytes WorkerModel::peak_cache(int input, int output) const {
  return paged_cache(role_ == WorkerRole::prefill ? input : input + output + service_->options.spec_tokens);
}

int WorkerModel::most_running(int input, int output) const {
  const bool reserves_output =
      service_->platform.engine.scheduler.admission == Scheduler::Admission::whole_output;
  if (peak_cache(input, output) > memory_.cache) return 0;
  const Bytes each = std::max(peak_cache(input, reserves_output ? output : output / 2), kByte);
  return static_cast<int>(std::min(std::floor(memory_.cache / each) * layout_.dp, 1.0 * max_batch()));
}

// By a power cap, and by weights that come from CPU memory.
StepTime WorkerModel::slowed(const StepTime& micro_batch) const {
  const std::optional<PowerCap>& cap = service_->options.power_cap;
  StepTime one = cap ? cap->apply(micro_batch) : micro_batch;
  if (memory_.offloaded > Bytes()) {
    const Seconds streaming = memory_.offloaded / host_bandwidth();
    one[Work::communication] += streaming * layout_.pp;
    one.wire_bound += streaming * layout_.pp;
    one.slowest_stage += streaming;
  }
  return one;
}

// A sequence's next token needs its last one to have left the pipeline, and each stage takes the
// micro-batches in turn. A prompt is cut only where it passes the step's budget, so a shorter one weighs on
// one micro-batch alone. A prefill worker starts its next chunk as soon as the first stage is free.
template <typename Price>
Round WorkerModel::round_of(const Batch& batch, const Price& price_of) const {
  const auto price = [&](const Batch& part) {
    if (adapter_slots() == 0) return price_of(part);
    Batch mixed = part;
    mixed.adapter_rank = service_->options.adapters.rank;
    mixed.adapters = std::min<double>(
        adapter_slots(), service_->adapters->among(part.decode_sequences + part.prefill_sequences));
    return price_of(mixed);
  };
  if (layout_.pp == 1) {
    const StepTime one = slowed(price(batch));
    return {one, one.total(), Seconds()};
  }
  const auto micro_batches = [&](double sequences) {
    const double useful = std::max(sequences, std::ceil(batch.tokens() / max_step_tokens()));
    return static_cast<int>(std::clamp<double>(useful, 1, role_ == WorkerRole::prefill ? 1 : layout_.pp));
  };
  const int count = micro_batches(batch.decode_sequences + batch.prefill_sequences);
  const int heavy = batch.prefill_tokens > 0 ? micro_batches(batch.prefill_sequences) : count;
  const Batch part = batch.split(count, heavy);
  const StepTime one = slowed(price(part));
  Round round;
  round.work.add(one, heavy);
  if (heavy < count) round.work.add(slowed(price(part.without_prefill())), count - heavy);
  round.period = std::max(round.work.slowest_stage, batch.decode_sequences > 0 ? one.total() : Seconds());
  round.drain = std::max(Seconds(), one.total() + (heavy - 1) * one.slowest_stage - round.period);
  if (role_ != WorkerRole::prefill && batch.prefill_ending > 0)
    round.period += std::exchange(round.drain, Seconds());
  return round;
}

Round WorkerModel::round_of(const Batch& batch) const {
  return round_of(batch, [&](const Batch& part) { return cost().price(part); });
}

BytesPerSecond WorkerModel::host_bandwidth() const {
  return service_->platform.system.cpu_link_rate();
}

// Each page of each layer is a separate copy. A rank sends its own part, and more where the receiver keeps
// the same entries on more ranks.
Seconds WorkerModel::handoff_time(const WorkerModel& receiver, int tokens, bool crosses_domains) const {
  const auto lane_ranks = [](const Layout& layout) { return 1.0 * layout.tp * layout.cp * layout.pp; };
  const Bytes arriving = receiver.memory_.footprint.entries(receiver.paged_tokens(tokens));
  const Bytes leaving = arriving * lane_ranks(receiver.layout_) / lane_ranks(layout_);
  const int pages = divide_up(divide_up(tokens, layout_.cp), service_->platform.engine.cache.block_tokens);
  const std::int64_t pieces = std::int64_t{pages} * memory_.footprint.layers();
  return service_->platform.fabric.send(std::max(arriving, leaving), crosses_domains, pieces).time *
         timing().handoff_ratio;
}

Seconds WorkerModel::embedding_time(double tokens, bool crosses_domains) const {
  const Bytes size = tokens * service_->model.hidden * bytes_per_element(Format::bf16);
  return service_->platform.fabric.send(size, crosses_domains).time * timing().handoff_ratio +
         handoff_delay(Seconds());
}

Round RoundPricer::price(const Batch& batch) {
  return model_->round_of(batch, [&](const Batch& part) {
    const std::array counts = {part.decode_sequences, part.prefill_tokens, part.prefill_ending,
                               part.worker_tokens};
    const std::uint64_t hash = Random::mix(
        std::bit_cast<std::uint64_t>(counts[0] + 1e3 * counts[1] + 1e-3 * counts[2] + 0.37 * counts[3]));
    Remembered& remembered = remembered_[hash % kRemembered];
    if (remembered.counts != counts) remembered = {counts, model_->cost().price_tokens(part)};
    return model_->cost().price(part, remembered.part);
  });
}

}  // namespace racktwin
