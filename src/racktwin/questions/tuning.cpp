#include "racktwin/questions/tuning.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/cost/adapters.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/serving/priced_deployment.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

struct TuningFigures {
  Settings file = open_settings("tuning", "table", "default");
  int least_prompt_room = static_cast<int>(file.count("least_prompt_room", 1, kLargestLimit));
  int most_clients = static_cast<int>(file.count("most_clients", 1, kMostClients));
  double least_output_share = file.number("least_output_share", 0, 1);
  double slow_cache_ratio = file.number("slow_cache_ratio", 1, 100);
  std::array<double, 2> raised_fractions = {file.number("raised_fraction", 0.01, 1),
                                            file.number("highest_fraction", 0.01, 1)};
  double spare_memory_share = file.number("spare_memory_share", 0, 1);
  Sequences decode{file.number("decode_sequences", 1, 1e6), 1, file.number("decode_context", 1, 1e9)};
};

const TuningFigures& tuning_figures() {
  static const TuningFigures kFigures;
  return kFigures;
}

bool is_in_lockstep(const Service& service, const Deployment& deployment, const Workload& load) {
  return load.concurrency && !load.rate && load.input.is_fixed() && !load.has_turns() &&
         !deployment.is_split() && !deployment.entry().max_step_tokens &&
         service.platform.engine.scheduler.mixes_prefill_and_decode;
}

// How long a worker takes over one request from each of its clients, where a rank starts so many prompts in a
// step.
Seconds wave_time(const WorkerModel& worker, Lengths lengths, int clients, double prompts) {
  const int ranks = worker.layout().dp;
  const double each = divide_up(clients, ranks);
  const auto period = [&](double starting) {
    Batch batch{each, each * (lengths.input + lengths.output / 2.0), worker.decode_queries()};
    batch.add_prefill(lengths.input, 0, true, starting);
    batch.worker_tokens = batch.tokens() * ranks;
    return worker.round_of(batch).period;
  };
  const double with_prompts = std::ceil(each / prompts);
  return with_prompts * period(each / with_prompts) +
         std::max(0.0, static_cast<double>(worker.decode_steps(lengths.output)) - with_prompts) * period(0);
}

// Prompts of one length would run in lockstep waves. Measured first tokens show that they do not: such runs
// are tuned to take one prompt in a step. Where that would cost too much output, they take the fewest that do
// not.
std::optional<int> staggering_budget(const PricedDeployment& own, const Workload& load) {
  const TuningFigures& figures = tuning_figures();
  const WorkerModel& worker = own.entry();
  const int clients =
      divide_up(*load.concurrency, own.deployment().entry().pool.workers * own.deployment().replicas);
  if (clients > figures.most_clients) return std::nullopt;
  const Lengths lengths = typical_lengths(load);
  const auto time_with = [&](int room) {
    return wave_time(worker, lengths, clients, std::max(1, room / lengths.input));
  };
  const int decoding = clients * worker.decode_queries();
  const int least_room = std::max(lengths.input, figures.least_prompt_room);
  for (int room = least_room; room + decoding < worker.max_step_tokens(); room += least_room) {
    if (time_with(worker.max_step_tokens() - decoding) / time_with(room) >= figures.least_output_share)
      return room + decoding;
  }
  return std::nullopt;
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

double usual_accept_length(const Model& model, int drafts) {
  if (drafts == 0) return 1;
  const Settings all = open_settings("tuning", "table", "default").table("accept_lengths");
  const Settings own =
      all.table(!model.drafter && !model.family.empty() && all.has(model.family) ? model.family : "other");
  std::vector<double> lengths = {1};
  for (const std::string& length : own.texts("by_drafts")) lengths.push_back(parse_number(length));
  // Each further draft adds less, in the ratio of the last two that were measured.
  while (std::ssize(lengths) <= drafts) {
    const auto last = lengths.rbegin();
    lengths.push_back(last[0] + (last[0] - last[1]) * (last[0] - last[1]) / (last[1] - last[2]));
  }
  return lengths[drafts];
}

void tune_adapters(Service& service, std::vector<std::string>& assumptions) {
  AdapterOptions& options = service.options.adapters;
  if (options.count == 0) return;
  service.adapters = std::make_shared<AdapterPopularity>(options);
  const Bytes each = adapter_bytes(lower(service.model, {}, {}), options.rank);
  const Bytes room = open_settings("tuning", "table", "default").number("adapter_memory_share", 0, 1) *
                     service.platform.system.gpu.hbm;
  options.slots = options.slots.value_or(static_cast<int>(std::clamp<double>(room / each, 1, options.count)));
  assumptions.push_back(
      fmt::format("each adapter is {} at rank {}, on every dense matrix of the blocks; a GPU holds {} "
                  "(--max-loras), and loads others from CPU memory",
                  show(each), options.rank, show_count(*options.slots)));
  assumptions.push_back(
      fmt::format("the adapters' popularity is Zipf's with exponent {} (--lora-skew), routers do not heed "
                  "them, and their kernels are priced as batched products, which no run confirms",
                  options.skew));
}

void tune_memory_fraction(Service& service, const Deployment& deployment, const Workload& load,
                          std::vector<std::string>& assumptions) {
  std::optional<double>& fraction = service.options.memory_utilization;
  const auto fits = [&] {
    return PricedDeployment(service, deployment, typical_lengths(load))
        .holds(load.recording ? typical_lengths(load) : longest_lengths(load));
  };
  if (fraction || fits()) return;
  for (const double raised : tuning_figures().raised_fractions) {
    fraction = raised;
    if (!fits()) continue;
    assumptions.push_back(fmt::format(
        "--gpu-memory-utilization is raised to {}, since {}'s own {} leaves no room for a request", raised,
        service.platform.engine.name, service.platform.engine.cache.fraction));
    return;
  }
  fraction.reset();
}

void tune_prefill_fraction(Service& service, const Workload& load, std::optional<int> max_context) {
  const bool may_share = load.recording || load.prefix_tokens > 0 || load.has_turns();
  if (may_share || !service.platform.engine.cache.prefill_fraction) return;
  const Lengths longest = longest_lengths(load);
  service.options.prefill_need = {std::max(longest.input + longest.output, max_context.value_or(0)),
                                  tuning_figures().spare_memory_share * service.platform.system.gpu.hbm};
}

void keep_engine_fraction(const Service& service, bool is_split, std::optional<double>& fraction) {
  const bool is_tuned = service.options.memory_utilization || (is_split && service.options.prefill_need);
  if (!fraction && is_tuned) fraction = service.platform.engine.cache.fraction;
}

Deployment tuned(Service& service, Deployment deployment, const Workload& load,
                 std::vector<std::string>& assumptions) {
  const bool staggers = is_in_lockstep(service, deployment, load);
  const std::optional<int> batch = raised_batch(service, deployment, load);
  if (!staggers && !batch) return deployment;
  const PricedDeployment own(service, deployment, typical_lengths(load));
  if (const std::optional<int> budget = staggers ? staggering_budget(own, load) : std::nullopt) {
    deployment.entry().max_step_tokens = budget;
    service.options.chunked_prefill = true;
    assumptions.push_back(
        fmt::format("the step budget is {} tokens, as benchmarks of one prompt length are tuned so that "
                    "prompts do not bunch; the engine's own is --max-step-tokens-per-rank {}",
                    show_count(*budget), own.entry().max_step_tokens()));
  }
  if (batch > own.decode().max_batch()) {
    deployment.decoding().max_batch = batch;
    assumptions.push_back(
        fmt::format("the batch limit is raised to {}, as benchmarks raise it under speculation; the engine's "
                    "own is --max-batch-per-worker {}",
                    show_count(*batch), own.decode().max_batch()));
  }
  return deployment;
}

void keep_engine_limits(const Service& service, const Workload& load, Deployment& deployment,
                        bool& chunked_prefill) {
  std::vector<std::string> unused;
  Service copy = service;
  const Deployment changed = tuned(copy, deployment, load, unused);
  if (changed == deployment) return;
  const PricedDeployment own(service, deployment, typical_lengths(load));
  if (changed.decoding().max_batch != deployment.decoding().max_batch)
    deployment.decoding().max_batch = own.decode().max_batch();
  if (changed.entry().max_step_tokens == deployment.entry().max_step_tokens) return;
  deployment.entry().max_step_tokens = own.entry().max_step_tokens();
  chunked_prefill = chunked_prefill || !service.platform.engine.scheduler.chunks_prefill;
}

}  // namespace racktwin
