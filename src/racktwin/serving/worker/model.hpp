#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include <memory>
#include "racktwin/cost/memory.hpp"
#include "racktwin/cost/step_cost.hpp"
#include "racktwin/serving/deployment.hpp"

namespace racktwin {

// One step of a worker. In a pipeline it is a round, in which every micro-batch passes every stage.
struct Round {
  StepTime work;  // summed over stages and micro-batches
  Seconds period;
  // From the end of the period until the last micro-batch leaves the pipeline.
  Seconds drain;
};

// What does not change about the workers of a pool: their limits, memory and prices.
class WorkerModel {
 public:
  // `typical_tokens`, a sequence's length, decides which pipeline stage has the least room.
  WorkerModel(const Service& service, const PoolSettings& settings, int typical_tokens);
  // Of the same layout and role under other limits, which costs far less to make.
  WorkerModel with_limits(const PoolSettings& settings, int typical_tokens) const {
    return {*service_, settings, typical_tokens, lowered_};
  }

  const Service& service() const { return *service_; }
  WorkerRole role() const { return role_; }
  const Layout& layout() const { return layout_; }
  const RankMemory& memory() const { return memory_; }
  const StepCost& cost() const { return lowered_->cost; }

  int max_batch() const { return limits_.max_batch; }
  int lane_slots() const { return limits_.lane_slots; }
  int max_step_tokens() const { return limits_.step_tokens; }
  // Tokens that a lane may take in one round.
  int round_tokens() const { return limits_.step_tokens * (role_ == WorkerRole::prefill ? 1 : layout_.pp); }
  bool chunks_prefill() const { return limits_.chunks; }
  // A prompt that could never fit a step is chunked whatever the engine's rule.
  bool may_chunk(double tokens) const { return limits_.chunks || tokens > round_tokens(); }
  int decode_queries() const { return service_->options.spec_tokens + 1; }
  int adapter_slots() const {
    return role_ == WorkerRole::encode ? 0 : service_->options.adapters.slots.value_or(0);
  }
  bool mixes_prefill_and_decode() const {
    return service_->platform.engine.scheduler.mixes_prefill_and_decode;
  }
  // The prompt tokens that a lane may take in a round, while it has so many requests decoding.
  double prefill_room(double decoding) const {
    return round_tokens() - (mixes_prefill_and_decode() ? decoding * decode_queries() : 0);
  }
  // That it takes to write so many tokens.
  std::int64_t decode_steps(int tokens) const {
    return static_cast<std::int64_t>(std::ceil(tokens / accept_length_));
  }
  double accept_length() const { return accept_length_; }

  const EngineTiming& timing() const { return service_->platform.engine.timing; }
  // A worker takes in one prompt at a time.
  Seconds intake_time(int tokens) const {
    return timing().intake_request_ms * kMillisecond + timing().intake_token_us * tokens * kMicrosecond;
  }
  // From a client to the scheduler and back, beside the intake.
  Seconds transit_time() const { return timing().request_ms * kMillisecond; }
  // For how many decode steps new prompts gather, beside so many decoding requests.
  double gather_steps(double decoding) const {
    return timing().gather_steps(layout_.dp) + timing().crowded_steps(layout_.gpus(), decoding);
  }
  // From the last byte of a cache until this worker, in steps of `period`, has a first token to show for it.
  Seconds handoff_delay(Seconds period) const {
    return timing().handoff_ms * kMillisecond + timing().handoff_steps * period;
  }

  // A sequence's cache on one rank, in whole pages.
  Bytes paged_cache(int tokens) const { return memory_.footprint.at(paged_tokens(tokens)); }
  // The size of the worker's cache as its engine states it: in sequences of that length, or of the context
  // limit.
  double cache_tokens(double typical_tokens) const;
  // The most that a request ever holds here.
  Bytes peak_cache(int input, int output) const;
  // How many such requests run at once, by the batch limit and the cache.
  int most_running(int input, int output) const;

  Round round_of(const Batch& batch) const;

  // One GPU's share of the link to CPU memory, one way.
  BytesPerSecond host_bandwidth() const;
  // A rank copies its part of an adapter from CPU memory, and its step waits.
  Seconds adapter_load_time() const { return adapter_bytes_ / host_bandwidth(); }
  // Of so many tokens that an encoder has made, on their way to a worker.
  Seconds embedding_time(double tokens, bool crosses_domains) const;
  // Of one prompt's cache, from a rank of this worker to one of `receiver`.
  Seconds handoff_time(const WorkerModel& receiver, int tokens, bool crosses_domains) const;

 private:
  friend class RoundPricer;

  struct Limits {
    int max_batch;
    int lane_slots;
    int step_tokens;
    bool chunks;
  };

  struct Lowered {
    Lowered(const Service& service, const PoolSettings& settings);

    std::vector<Program> stages;
    StepCost cost;
  };

  WorkerModel(const Service& service, const PoolSettings& settings, int typical_tokens,
              std::shared_ptr<const Lowered> lowered);
  static Limits limits_of(const Service& service, const PoolSettings& settings);
  Batch largest_step() const;
  double paged_tokens(int tokens) const;
  StepTime slowed(const StepTime& micro_batch) const;
  template <typename Price>
  Round round_of(const Batch& batch, const Price& price_of) const;

  const Service* service_;
  WorkerRole role_;
  Layout layout_;
  double accept_length_;
  Limits limits_;
  std::shared_ptr<const Lowered> lowered_;
  Bytes adapter_bytes_;
  RankMemory memory_;
};

inline void add_encoding(Batch& batch, const Visual& visual) {
  batch.patches += visual.patches;
  batch.pieces += visual.pieces;
  batch.merged_tokens += visual.tokens;
}

// Prices rounds, and remembers the part of each price that does not depend on contexts.
class RoundPricer {
 public:
  explicit RoundPricer(const WorkerModel& model) : model_(&model), remembered_(kRemembered) {}

  const WorkerModel& model() const { return *model_; }
  Round price(const Batch& batch);

 private:
  static constexpr std::size_t kRemembered = 2048;
  struct Remembered {
    std::array<double, 4> counts{};
    StepTime part;
  };

  const WorkerModel* model_;
  std::vector<Remembered> remembered_;
};

}  // namespace racktwin
