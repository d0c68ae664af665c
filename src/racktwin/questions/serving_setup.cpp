#include "racktwin/questions/serving_setup.hpp"

#include <numeric>

#include "racktwin/core/text.hpp"
#include "racktwin/facility/serving_power.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/placement/placement.hpp"
#include "racktwin/questions/timed_faults.hpp"
#include "racktwin/questions/tuning.hpp"
#include "racktwin/serving/routers/router.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

constexpr int kHighestAdapterRank = 512;
constexpr int kMostAdapterSlots = 4096;

double parse_utilization(std::string_view text) {
  const double share = parse_fraction(text);
  if (share == 0) throw InputError("0 leaves no memory; give a share such as 0.9");
  return share;
}

// The options that a worker is started with.
void declare_workers(Schema& schema, ServingOptions& options) {
  schema.toggle("--enable-chunked-prefill", "Keep chunking on where a step budget is given",
                options.chunked_prefill);
  schema.add("--gpu-memory-utilization", "SHARE", "The engine's own memory fraction",
             options.memory_utilization, parse_utilization);
  schema.add("--prefill-gpu-memory-utilization", "SHARE", "The same, for the prefill pool",
             options.prefill.memory_utilization, parse_utilization);
  schema.count("--max-total-tokens", "Most tokens in the cache of each attention-DP rank",
               options.max_cache_tokens, 1, kMostTokens);
  schema.count("--prefill-max-total-tokens", "The same, for the prefill pool",
               options.prefill.max_cache_tokens, 1, kMostTokens);
  schema.count("--decode-context-parallel-size",
               "Tensor ranks that divide a cache of which each would hold a copy", options.cache_shards, 1,
               kMostGpus);
  schema.toggle("--enforce-eager", "Run decode steps outside CUDA graphs", options.enforce_eager);
  schema.count("--cuda-graph-max-bs", "The same, for steps with more requests than this on a rank",
               options.largest_graph, 1, kLargestLimit);
  schema.count("--spec-tokens", "Draft tokens in each step", options.spec_tokens, 0, kMostDraftTokens)
      .remote();
  schema.add("--spec-accept-length", "X", "Tokens gained in each step, 1 to --spec-tokens + 1",
             options.spec_accept_length, parse_number);
  schema.text("--spec-draft-model", "NAME",
              "An EAGLE head or a small model, in place of any draft layer of the checkpoint",
              options.spec_draft_model);
  schema
      .count("--lora-adapters", "LoRA adapters, of which every request names one", options.adapters.count, 0,
             kMostAdapters)
      .remote();
  schema.count("--max-lora-rank", "Their rank", options.adapters.rank, 1, kHighestAdapterRank)
      .needs({"--lora-adapters"})
      .remote();
  schema
      .count("--max-loras", "Those that a GPU holds, and so that one batch may mix", options.adapters.slots,
             1, kMostAdapterSlots)
      .needs({"--lora-adapters"});
  schema
      .add("--lora-skew", "X", "Zipf exponent of their popularity; 0 is even", options.adapters.skew,
           number_within(0, 4))
      .needs({"--lora-adapters"});
  schema.count("--redundant-experts", "Extra expert slots, for replicas that level the skew",
               options.redundant_experts, 0, 100'000);
  schema.count("--prefill-redundant-experts", "The same, for the prefill pool",
               options.prefill.redundant_experts, 0, 100'000);
}

Schema::Option& declare_engine_name(Schema& schema, std::string& engine, const std::string& usual = "") {
  return schema
      .text("--engine", "NAME", "trtllm, sglang or vllm, perhaps with @VERSION, or a TOML file" + usual,
            engine)
      .names("engines");
}

// As its table spells it, since exports and the planner compare the name.
std::string parse_router(std::string_view name) {
  const std::vector<std::string> names = router_names();
  return names[find_name("router", name, names)];
}

void check_options(const ServingOptions& options) {
  const std::optional<double>& accept = options.spec_accept_length;
  if (accept && (*accept < 1 || *accept > options.spec_tokens + 1)) {
    throw InputError("--spec-accept-length: {} is not between 1 and --spec-tokens + 1 = {}; change either",
                     *accept, options.spec_tokens + 1);
  }
}

// A name that is no path may be that of a head which only the cluster can reach.
void load_drafter(Service& service, Loader& loader, std::vector<std::string>& assumptions) {
  const std::string& name = service.options.spec_draft_model;
  if (name.empty()) return;
  if (service.options.spec_tokens == 0) {
    assumptions.emplace_back("--spec-draft-model has no effect without --spec-tokens");
    return;
  }
  Model& model = service.model;
  try {
    model.drafter = std::make_shared<Model>(narrowed(loader.model(name)));
  } catch (const InputError& error) {
    if (is_file(name) || is_file(name + "/config.json"))
      throw InputError("--spec-draft-model: {}", error.what());
    assumptions.push_back(
        fmt::format("{} was not found, so it is taken for an EAGLE head; give its folder or its config.json",
                    quote(name)));
    return;
  }
  // Checkpoints of one family pad their vocabularies differently.
  constexpr double kMostPadding = 0.01;
  if (std::abs(model.drafter->vocabulary - model.vocabulary) > kMostPadding * model.vocabulary)
    throw InputError(
        "--spec-draft-model: {} has {} tokens and {} has {}; choose one with the same vocabulary",
        model.drafter->name, show_count(model.drafter->vocabulary), model.name, show_count(model.vocabulary));
}

void check_drafts(const Service& service) {
  if (service.model.joined_states > 0)
    throw InputError("{} is a draft head; name its target as the model, and this with --spec-draft-model",
                     service.model.name);
  const ServingOptions& options = service.options;
  if (options.spec_tokens == 0 || !service.model.draft_blocks.empty() || options.spec_accept_length ||
      !options.spec_draft_model.empty())
    return;
  throw InputError(
      "--spec-tokens: {} has no draft layer; for a separate draft model, give its --spec-accept-length or "
      "name it with --spec-draft-model",
      service.model.name);
}

void check_offload(const ServingOptions& options, const System& system) {
  if (options.offloaded_weights <= host_memory_per_gpu(system)) return;
  throw Infeasible("--offload-weights {} is {} more than the CPU memory that {} can spare for each GPU",
                   show(options.offloaded_weights),
                   show(options.offloaded_weights - host_memory_per_gpu(system)), system.name);
}

void require_seats(const ServingQuestion& question, const System& system) {
  const Deployment& deployment = question.deployment;

  if (question.usable.empty() || deployment.can_be_seated(question.usable, system)) return;
  const int usable = std::reduce(question.usable.begin(), question.usable.end());
  if (deployment.gpus() > usable) {
    throw Infeasible("{} needs {} GPUs, {} more than the {} usable; raise --gpus, or use fewer workers",
                     to_string(deployment), show_count(deployment.gpus()),
                     show_count(deployment.gpus() - usable), show_count(usable));
  }
  throw Infeasible("the {} GPUs of {} cannot be seated on the {} usable without {}; that would need {} GPUs",
                   deployment.gpus(), to_string(deployment), usable,
                   deployment.is_apart ? "replicas sharing a rack" : "splitting a worker over NVLink domains",
                   deployment.gpus_spanned(system));
}

ServingQuestion resolve_service(ServingQuestion question, const std::vector<std::string>& faults,
                                Loader& loader, const std::vector<std::string>& other_systems,
                                bool is_load_known = true) {
  const ServingSetup& setup = question.setup;
  const System& whole = loader.system(setup.system);
  const System system = resolve_system(whole, setup.machine, other_systems);
  const Model& checkpoint = loader.model(setup.model.model);
  check_options(setup.options);
  check_offload(setup.options, system);
  question.budget = setup.machine.budget.on(system);
  const Deployment& deployment = question.deployment;
  question.cluster_gpus = question.budget.value_or(
      deployment.pools.empty() ? kDefaultBudget : default_cluster(whole, deployment));
  const Health health = with_origin(
      "--fail", [&] { return parse_faults(faults, system, question.cluster_gpus, setup.link_failure); });
  if (question.budget || !faults.empty())
    question.usable = usable_gpus_per_domain(system, health, question.cluster_gpus);

  Platform platform = loader.platform(setup.system, setup.engine);
  platform.system = system;
  if (setup.machine.per_domain || !faults.empty()) platform.fabric = Fabric(system, health);
  platform.engine.timing.expert_skew = setup.expert_skew.value_or(platform.engine.timing.expert_skew);
  Subject subject = resolve_served_subject(checkpoint, setup.model, system.gpu);
  Service service{std::move(platform), std::move(subject.model), subject.cache_format, setup.options};
  check_drafts(service);
  load_drafter(service, loader, question.assumptions);
  service.options.usual_accept_length = usual_accept_length(service.model, service.options.spec_tokens);
  tune_adapters(service, question.assumptions);
  question.load = question.load.within(service.model.max_context);

  if (setup.machine.power_cap) service.options.power_cap = serving_cap(system.gpu, *setup.machine.power_cap);
  if (!subject.is_cache_chosen) tune_cache_format(service, question.assumptions);
  if (is_load_known) tune_prefill_fraction(service, question.load, setup.model.max_context);

  if (!deployment.pools.empty()) {
    for (const PoolSettings& pool : deployment.pools) {
      if (pool.role == WorkerRole::encode) {
        with_origin("--encode", [&] { return one_image(service.model, MediaChoice::kUsualSize); });
        continue;
      }
      const std::string obstacle = layout_obstacle(service.model, pool.pool.layout);
      if (!obstacle.empty()) throw InputError("{}: {}", pool_option(pool.role), obstacle);
    }
    require_seats(question, system);
    question.deployment = tuned(service, deployment, question.load, question.assumptions);
    tune_memory_fraction(service, question.deployment, question.load, question.assumptions);
  }
  question.service = std::make_shared<Service>(std::move(service));
  return question;
}

}  // namespace

std::string engine_on(const System& system, const std::string& asked) {
  if (!asked.empty() && !asked.starts_with('@')) return asked;
  return (system.default_engine.empty() ? kDefaultEngine : system.default_engine) + asked;
}

void declare_serving_machine(Schema& schema, ServingSetup& setup) {
  declare_machine(schema, setup.machine);
  schema.text(
      "--fail", "PART",
      "gpu:17, tray:3, leak:3, switch-tray:2 or link:17.4; where there is a clock also pump:0, cdu:0, "
      "shelf:1, a time (tray:3@120s) and a repair time (tray:3@120s+10min); repeatable",
      setup.faults);
  declare_link_failure(schema, setup.link_failure);
}

void declare_engine(Schema& schema, ServingSetup& setup) {
  ServingOptions& options = setup.options;
  schema.group("Engine");
  declare_engine_name(schema, setup.engine, " (default trtllm, where it runs)").remote();
  setup.deployment.declare_limits(schema);
  declare_workers(schema, options);
  schema.add("--expert-skew", "X", "Coefficient of variation of the experts' popularity", setup.expert_skew,
             number_within(0, 4));
  schema.add("--router", "POLICY", join(router_names(), ", "), options.router, parse_router);
  schema.add("--cache-tiers", "LIST",
             "Of the prefix cache: hbm, peer, cpu, cluster, ssd; with a size for each worker, as in cpu:1TB; "
             "or none",
             options.tiers, parse_cache_tiers);
  schema.add("--offload-weights", "SIZE", "Keep this much of each GPU's weights in CPU memory",
             options.offloaded_weights, parse_quantity<Bytes>);
}

void declare_serving(Schema& schema, ServingSetup& setup) {
  schema.group("Machine");
  declare_system(schema, setup.system);
  declare_serving_machine(schema, setup);
  declare_failure_rates(schema, setup.failure_rates);
  declare_engine(schema, setup);
  declare_targets(schema, setup.targets);
}

void declare_benchmarked(Schema& schema, ServingSetup& setup) {
  schema.group("What the files do not say");
  schema.text("--model", "MODEL", "In place of the name in a client's file", setup.model.model)
      .names("models");
  declare_engine_name(schema, setup.engine);
  declare_system(schema, setup.system);
  declare_formats(schema, setup.model);
  setup.deployment.declare_pools(schema);
  setup.deployment.declare_limits(schema, {"--workers", "--decode"});
  declare_workers(schema, setup.options);
}

template <typename Value, typename Load>
const Value& Loader::once(Loaded<Value>& loaded, const std::string& name, Load load) {
  const std::scoped_lock lock(mutex_);
  auto found = loaded.find(name);
  if (found == loaded.end()) {
    try {
      found = loaded.emplace(name, load(name)).first;
    } catch (const InputError& error) {
      found = loaded.emplace(name, std::string(error.what())).first;
    }
  }
  if (const auto* failure = std::get_if<std::string>(&found->second)) throw InputError("{}", *failure);
  return std::get<Value>(found->second);
}

const Model& Loader::model(const std::string& name) {
  return once(models_, name, load_model);
}

const System& Loader::system(const std::string& name) {
  return once(systems_, name, system_named);
}

const Platform& Loader::platform(const std::string& system_name, const std::string& engine) {
  const System& machine = system(system_name);
  return once(platforms_, system_name + '\n' + engine, [&](const std::string&) {
    return Platform(machine,
                    with_origin("--engine", [&] { return load_engine(engine_on(machine, engine)); }));
  });
}

ServingQuestion resolve_open(const ServingSetup& setup, Workload load, Loader& loader,
                             const std::vector<std::string>& other_systems) {
  return resolve_service({.setup = setup, .load = std::move(load)}, setup.faults, loader, other_systems);
}

ServingQuestion resolve(const ServingSetup& setup, Workload load, Loader& loader, RunClock clock) {
  const bool has_clock = clock == RunClock::always || load.recording || load.requests;
  return resolve_service({.setup = setup, .deployment = setup.deployment.resolve(), .load = std::move(load)},
                         has_clock ? steady_faults(setup.faults) : setup.faults, loader, {},
                         clock != RunClock::always);
}

ServingQuestion resolve(const ServingSetup& setup, Workload load, RunClock clock) {
  Loader loader;
  return resolve(setup, std::move(load), loader, clock);
}

}  // namespace racktwin
