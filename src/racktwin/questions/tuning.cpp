#include "racktwin/questions/tuning.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/serving/priced_deployment.hpp"

namespace racktwin {
namespace {

struct TuningFigures {
  Settings file = open_settings("tuning", "table", "default");
  int least_prompt_room = static_cast<int>(file.count("least_prompt_room", 1, kLargestLimit));
  double slow_cache_ratio = file.number("slow_cache_ratio", 1, 100);
  Sequences decode{file.number("decode_sequences", 1, 1e6), 1, file.number("decode_context", 1, 1e9)};
};

const TuningFigures& tuning_figures() {
  static const TuningFigures kFigures;
  return kFigures;
}

// Prompts of one length would run in lockstep waves. Measured first tokens show that they do not, where the
// engine mixes prefill into decode steps: such runs are tuned to take one prompt in each step.
std::optional<int> one_prompt_budget(const Service& service, const Deployment& deployment,
                                     const Workload& load) {
  const PoolSettings& pool = deployment.entry();
  const bool is_in_lockstep = load.concurrency && load.input.is_fixed() && load.turns.count == 1;
  if (deployment.is_split() || pool.max_step_tokens || !is_in_lockstep ||
      !service.platform.engine.scheduler.mixes_prefill_and_decode)
    return std::nullopt;
  const double decoding = 1.0 * divide_up(*load.concurrency, pool.pool.workers * deployment.replicas) *
                          (service.options.spec_tokens + 1);
  return static_cast<int>(std::min<double>(
      std::max(load.input.most, tuning_figures().least_prompt_room) + decoding, kLargestLimit));
}

// An engine that lowers its batch limit under speculation has it raised again.
std::optional<int> raised_batch(const Service& service, const Deployment& deployment, const Workload& load) {
  const Scheduler& rules = service.platform.engine.scheduler;
  if (service.options.spec_tokens == 0 || deployment.decoding().max_batch ||
      rules.speculating_max_batch >= rules.max_batch)
    return std::nullopt;
  const int ranks = rules.max_batch_is_per_rank ? deployment.decoding().pool.layout.dp : 1;
  return static_cast<int>(std::min(
      {1.0 * rules.max_batch * ranks, 1.0 * load.concurrency.value_or(kLargestLimit), 1.0 * kLargestLimit}));
}

}  // namespace

void tune_cache_format(Service& service, std::vector<std::string>& assumptions) {
  const auto* latent = std::get_if<LatentAttention>(&service.model.blocks.front().shape);
  if (latent == nullptr || latent->indexer.top_k > 0) return;
  const auto time_in = [&](Format cache) {
    return service.platform.kernels
        .latent_decode({tuning_figures().decode, latent->heads, latent->kv_rank + latent->rope_dim,
                        latent->kv_rank, cache})
        .time;
  };
  const double slowdown = time_in(service.cache_format) / time_in(Format::bf16);
  if (slowdown <= tuning_figures().slow_cache_ratio) return;
  assumptions.push_back(fmt::format(
      "the cache is in bf16, since {}'s latent attention on {} is {}x as slow in {}; set --kv-cache-dtype",
      service.platform.engine.name, service.platform.system.gpu.name, show(slowdown),
      name_of(service.cache_format)));
  service.cache_format = Format::bf16;
}

Deployment tuned(const Service& service, Deployment deployment, const Workload& load,
                 std::vector<std::string>& assumptions) {
  const std::optional<int> budget = one_prompt_budget(service, deployment, load);
  const std::optional<int> batch = raised_batch(service, deployment, load);
  if (!budget && !batch) return deployment;
  const PricedDeployment own(service, deployment, typical_lengths(load));
  if (budget && *budget < own.entry().max_step_tokens()) {
    deployment.entry().max_step_tokens = budget;
    assumptions.push_back(
        fmt::format("the step budget is {} tokens, one prompt beside the decoding, as runs of one prompt "
                    "length are tuned; "
                    "the engine's own is --max-step-tokens-per-rank {}",
                    show_count(*budget), own.entry().max_step_tokens()));
  }
  if (batch > own.decode().max_batch()) {
    deployment.decoding().max_batch = batch;
    assumptions.push_back(fmt::format(
        "the batch limit is raised to {}, as benchmarks raise it under speculation; the engine's own is "
        "--max-batch-per-worker {}",
        show_count(*batch), own.decode().max_batch()));
  }
  return deployment;
}

void keep_engine_limits(const Service& service, const Workload& load, Deployment& deployment,
                        bool& chunked_prefill) {
  std::vector<std::string> unused;
  const Deployment changed = tuned(service, deployment, load, unused);
  if (changed == deployment) return;
  const PricedDeployment own(service, deployment, typical_lengths(load));
  if (changed.decoding().max_batch != deployment.decoding().max_batch)
    deployment.decoding().max_batch = own.decode().max_batch();
  if (changed.entry().max_step_tokens == deployment.entry().max_step_tokens) return;
  deployment.entry().max_step_tokens = own.entry().max_step_tokens();
  chunked_prefill = chunked_prefill || !service.platform.engine.scheduler.chunks_prefill;
}

}  // namespace racktwin
