#include "racktwin/questions/launch_import.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/questions/launch_files.hpp"
#include "racktwin/questions/launch_model.hpp"
#include "racktwin/questions/tuning.hpp"
#include "racktwin/serving/priced_deployment.hpp"
#include "racktwin/training/question.hpp"

namespace racktwin {
namespace {

std::string typed_version(const Schema& schema, const std::string& engine) {
  const std::size_t at = engine.rfind('@');
  return schema.was_given("--engine") && at != std::string::npos ? engine.substr(at + 1) : "";
}

class Importer {
 public:
  Importer(const LaunchChoice& choice, const Schema& schema, ServingSetup& setup)
      : schema_(schema),
        setup_(setup),
        launch_(open_launch(choice.sources, {choice.waved, typed_version(schema, setup.engine)})) {}

  ImportResult run(LoadChoice* load) {
    set_engine();
    set_system();
    const Model model = choose_launched_model(launch_, setup_.model);
    check_layers(model);
    set_family_defaults(model);
    set_cache(model);
    set_deployment(model);
    set_options();
    set_drafter(model);
    set_adapters();
    set_memory(model);
    if (is_open("--cache-tiers")) set_tiers();
    if (load != nullptr) set_load(*load);
    set_context(load);
    return {.served_names = launch_.common.served_names,
            .leftovers = std::move(launch_.leftovers),
            .notes = std::move(launch_.notes),
            .recipe = has_other_workers() ? launch::RecipeSettings() : std::move(launch_.recipe)};
  }

 private:
  bool is_open(std::string_view option) const { return !schema_.was_given(option); }

  // Whether a flag beside the launch changes what its kernels and buffers were chosen for.
  bool has_other_workers() const {
    constexpr std::string_view kOptions =
        "MODEL --precision --kv-cache-dtype --engine --system --spec-tokens --enforce-eager "
        "--cuda-graph-max-bs --lora-adapters "
        "--max-batch-per-worker --decode-max-batch-per-worker --max-step-tokens-per-rank "
        "--prefill-max-step-tokens-per-rank "
        "--redundant-experts --prefill-redundant-experts --gpu-memory-utilization "
        "--prefill-gpu-memory-utilization";
    return std::ranges::any_of(split(kOptions, ' '),
                               [&](std::string_view option) { return !is_open(option); });
  }

  void set_engine() {
    std::string& engine = setup_.engine;
    if (is_open("--engine")) {
      engine = launch_.dialect->name;
      if (!launch_.version.empty() && launch_.version != load_engine(engine).version)
        engine += "@" + launch_.version;
    } else if (launch::dialect_of(with_origin("--engine", [&] { return load_engine(engine); })) !=
               launch_.dialect) {
      throw InputError(
          "--engine {} is not the launch's {}; leave it out, or give a version or profile of that",
          quote(engine), launch_.dialect->name);
    }
  }

  void set_system() {
    if (launch_.gpu.empty() || !is_open("--system")) return;
    const std::optional<std::string> system = launch::flag_table("common").look_up("systems", launch_.gpu);
    if (!system)
      throw InputError("--launch: no built-in system has the GPU {}; give --system", quote(launch_.gpu));
    setup_.system = *system;
  }

  void check_layers(const Model& model) const {
    for (const std::optional<int> layers :
         {launch_.common.layers, launch_.prefill.value_or(launch_.common).layers}) {
      if (layers && *layers < model.layers())
        throw InputError(
            "--launch: TLLM_OVERRIDE_LAYER_NUM loads {} of the {} layers of {}, which is not priced; leave "
            "it out",
            *layers, model.layers(), model.name);
    }
  }

  // An engine may have defaults of its own for a family of models.
  void set_family_defaults(const Model& model) {
    for (const Settings& rule :
         open_settings("launch", "table", std::string(launch_.dialect->name)).tables("family")) {
      if (std::ranges::count(rule.texts("names"), model.family) == 0) continue;
      const bool is_hopper = system_named(setup_.system).gpu.generation == Generation::hopper;
      usual_cache_ =
          rule.parsed(is_hopper && rule.has("hopper_cache") ? "hopper_cache" : "cache", parse_format);
      if (!rule.has("max_batch")) continue;
      for (PoolSettings& pool : launch_.deployment.pools)
        pool.max_batch = pool.max_batch.value_or(static_cast<int>(rule.count("max_batch", 1, kLargestLimit)));
    }
  }

  void set_cache(const Model& model) {
    std::optional<Format>& format = setup_.model.cache_format;
    if (!format) format = launch_.common.cache;
    if (format) return;
    format = usual_cache_.value_or(model.cache_format.value_or(Format::bf16));
    launch_.notes.push_back(
        fmt::format("the cache's format is left to the {}, and taken as {}; set --kv-cache-dtype",
                    usual_cache_ ? "engine" : "checkpoint", name_of(*format)));
  }

  // Engines take the switches for experts on any model, and some make separate workers of its DP ranks.
  void fit_to_dense_model(PoolSettings& settings) {
    Layout& layout = settings.pool.layout;
    layout.ep = 1;
    if (layout.dp == 1 || launch_.dialect->name != "vllm") return;
    if (1.0 * settings.pool.workers * layout.dp > kMostGpus)
      throw InputError("--launch: it has over a million GPUs; give fewer workers");
    if (settings.max_batch) settings.max_batch = divide_up(*settings.max_batch, layout.dp);
    settings.pool.workers *= std::exchange(layout.dp, 1);
  }

  void set_deployment(const Model& model) {
    Deployment deployment = launch_.deployment;
    if (training::expert_count(model) == 0)
      std::ranges::for_each(deployment.pools, [&](PoolSettings& pool) { fit_to_dense_model(pool); });
    if (schema_.was_given("--replicas")) deployment.replicas = setup_.deployment.replicas();
    setup_.deployment = setup_.deployment.limited(deployment);
  }

  void set_options() {
    ServingOptions& options = setup_.options;
    const launch::Worker& worker = launch_.common;
    if (is_open("--enable-chunked-prefill")) options.chunked_prefill = worker.chunks_prefill;
    if (is_open("--spec-tokens")) options.spec_tokens = worker.spec_tokens;
    if (is_open("--router") && !launch_.router.empty()) options.router = launch_.router;
    if (is_open("--offload-weights")) options.offloaded_weights = worker.offloaded_weights;
    if (is_open("--decode-context-parallel-size")) options.cache_shards = worker.cache_shards;
    if (is_open("--enforce-eager")) options.enforce_eager = worker.is_eager || worker.largest_graph == 0;
    const PoolSettings decoding = setup_.deployment.resolve().decoding();
    const int lane_batch = divide_up(decoding.max_batch.value_or(kLargestLimit), decoding.pool.layout.dp);
    if (!options.largest_graph && worker.largest_graph > 0 && worker.largest_graph < lane_batch)
      options.largest_graph = worker.largest_graph;
  }

  void set_drafter(const Model& model) {
    const launch::Worker& worker = launch_.common;
    if (worker.spec_tokens == 0 || setup_.options.spec_tokens == 0 || !is_open("--spec-draft-model")) return;
    if (worker.drafter == launch::Drafter::model) {
      setup_.options.spec_draft_model = find_launched_drafter(launch_);
    } else if (worker.drafter == launch::Drafter::head || model.draft_blocks.empty()) {
      setup_.options.spec_draft_model = worker.draft_model.empty() ? "as-launched" : worker.draft_model;
    }
  }

  void set_adapters() {
    const AdapterOptions& stated = launch_.common.adapters;
    AdapterOptions& adapters = setup_.options.adapters;
    if (stated.count == 0) return;
    if (is_open("--lora-adapters")) {
      adapters.count = stated.count;
      launch_.notes.push_back(fmt::format(
          "every request is taken to name one of {} adapters; set --lora-adapters", stated.count));
    }
    if (adapters.count == 0) return;
    if (is_open("--max-lora-rank")) adapters.rank = stated.rank;
    if (is_open("--max-loras")) adapters.slots = stated.slots;
  }

  // A flag beside the launch holds for both pools, unless it is prefill's own.
  void set_memory(const Model& model) {
    ServingOptions& options = setup_.options;
    const auto stated = [&](const launch::Worker& worker) -> MemoryOptions {
      const int spare =
          std::max(worker.redundant_experts, worker.expert_slots - training::expert_count(model));
      return {worker.memory_utilization,
              worker.max_cache_tokens ? std::optional(std::min(*worker.max_cache_tokens, kMostTokens))
                                      : std::nullopt,
              spare};
    };
    const MemoryOptions common = stated(launch_.common);
    const MemoryOptions prefill = launch_.prefill ? stated(*launch_.prefill) : common;
    const auto take = [&](const char* option, auto MemoryOptions::* member, auto& shared, auto unset) {
      if (!is_open(option)) return;
      shared = common.*member;
      if (!(options.prefill.*member) && prefill.*member != common.*member)
        options.prefill.*member = (prefill.*member).value_or(unset);
    };
    take("--gpu-memory-utilization", &MemoryOptions::memory_utilization, options.memory_utilization,
         load_engine(setup_.engine).cache.fraction);
    take("--max-total-tokens", &MemoryOptions::max_cache_tokens, options.max_cache_tokens, kMostTokens);
    std::optional<int> spare = options.redundant_experts;
    take("--redundant-experts", &MemoryOptions::redundant_experts, spare, 0);
    options.redundant_experts = spare.value_or(0);
  }

  void set_tiers() {
    const launch::Worker& worker = launch_.common;
    CacheTiers& tiers = setup_.options.tiers;
    tiers.local = worker.caches_prefixes;
    tiers.host = tiers.local && worker.host_cache > Bytes();
    if (tiers.host)
      tiers.host_size = worker.host_cache * setup_.deployment.resolve().entry().pool.layout.gpus();
  }

  void set_load(LoadChoice& load) {
    const launch::StatedLoad& stated = launch_.load;
    if (load.workload.empty()) {
      if (!load.input) load.input = stated.input;
      if (!load.output) load.output = stated.output;
    }
    if (load.concurrency || load.rate || (stated.concurrencies.empty() && !stated.rate)) return;
    load.rate = stated.rate;
    if (stated.concurrencies.empty()) return;
    const int clients = std::ranges::max(stated.concurrencies);
    load.concurrency = clients;
    if (stated.concurrencies.size() > 1)
      launch_.notes.push_back(fmt::format(
          "the largest of the recipe's {} concurrencies is taken; for another, such as {}, set --concurrency",
          stated.concurrencies.size(), std::ranges::min(stated.concurrencies)));
    // Arrivals that a limit on clients holds back have no steady state.
    if (load.rate && !load.requests)
      load.requests = static_cast<int>(
          std::min<std::int64_t>(std::int64_t{clients} * stated.requests_per_client, kMostRequests));
  }

  // Prefill workers often have a limit that leaves no room for the answer.
  void set_context(const LoadChoice* load) {
    if (setup_.model.max_context) return;
    setup_.model.max_context = launch_.common.max_context;
    const std::optional<int> prompt = launch_.prefill ? launch_.prefill->max_context : std::nullopt;
    if (!prompt || prompt == launch_.common.max_context) return;
    if (load == nullptr || !load->input) {
      launch_.notes.push_back(fmt::format(
          "the prefill workers refuse prompts of over {} tokens; only the decode workers' limit is applied",
          show_count(*prompt)));
    } else if (load->input->most > *prompt) {
      throw Infeasible(
          "--launch: its prefill workers refuse prompts of over {} tokens; lower --isl, or set "
          "--max-model-len",
          show_count(*prompt));
    }
  }

  const Schema& schema_;
  ServingSetup& setup_;
  launch::Launch launch_;
  std::optional<Format> usual_cache_;
};

// SGLang's default is for each rank, and follows from how many full contexts its cache holds.
void size_batches_by_cache(const Service& service, const Workload& load, Deployment& deployment) {
  const launch::Dialect* dialect = launch::dialect_of(service.platform.engine);
  const Settings file = open_settings("launch", "table", std::string(dialect->name));
  if (!file.has("batch_by_cache") || service.options.spec_tokens > 0) return;
  const Settings rule = file.table("batch_by_cache");
  const auto figure = [&](const char* key) { return rule.number(key, 1, kLargestLimit); };
  for (PoolSettings& pool : deployment.pools) {
    if (pool.max_batch) continue;
    const Lengths lengths = typical_lengths(load);
    const WorkerModel worker(service, pool, lengths.input + lengths.output);
    const double contexts =
        worker.memory().cache / std::max(worker.paged_cache(service.model.max_context), kByte);
    const double each =
        std::floor(std::clamp(contexts * figure("per_context"), figure("least"), figure("most")));
    pool.max_batch = static_cast<int>(std::min<double>(each * pool.pool.layout.dp, kLargestLimit));
  }
}

}  // namespace

void declare_launch(Schema& schema, LaunchChoice& choice, ServingSetup& setup, LoadChoice* load) {
  schema
      .text("--launch", "TEXT|PATH",
            "In their place: a command, script, engine's YAML, srt-slurm recipe, Dynamo manifest or exported "
            "folder; repeatable",
            choice.sources)
      .excludes({"--workers", "--prefill", "--decode"});
  schema
      .text("--ignore-unpriced", "NAMES",
            "Answer as if the launch lacked these settings, which are not priced", choice.waved)
      .needs({"--launch"});
  schema.then([&schema, &choice, &setup, load] {
    if (!choice.sources.empty()) choice.imported = Importer(choice, schema, setup).run(load);
  });
}

LaunchedSetup import_launch(const std::string& source) {
  LaunchedSetup launched;
  const Schema nothing_given;
  launched.imported = Importer({.sources = {source}}, nothing_given, launched.setup).run(&launched.load);
  return launched;
}

ServingSetup as_launched(ServingSetup setup, const Workload& load, Loader& loader, RunClock clock) {
  Deployment deployment = setup.deployment.resolve();
  const ServingQuestion question = resolve(setup, load, loader, clock);
  size_batches_by_cache(*question.service, load, deployment);
  keep_engine_limits(*question.service, load, deployment, setup.options.chunked_prefill);
  keep_engine_fraction(*question.service, deployment.is_split(), setup.options.memory_utilization);
  setup.deployment = deployment;
  return setup;
}

}  // namespace racktwin
