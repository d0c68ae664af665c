#include "racktwin/api/serving_setup.hpp"

#include "racktwin/core/text.hpp"
#include "racktwin/facility/serving_power.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/serving/routers/router.hpp"

namespace racktwin {
namespace {

void check_options(const ServingOptions& options) {
  with_origin("--router", [&] { make_router(options.router); });
  const std::optional<double>& accept = options.spec_accept_length;
  if (accept && (*accept < 1 || *accept > options.spec_tokens + 1)) {
    throw InputError("--spec-accept-length: {} is not between 1 and --spec-tokens + 1 = {}; change either",
                     *accept, options.spec_tokens + 1);
  }
}

void check_offload(const ServingOptions& options, const System& system) {
  if (options.offloaded_weights <= host_memory_per_gpu(system)) return;
  throw Infeasible("--offload-weights {} is {} more than the CPU memory that {} can spare for each GPU",
                   show(options.offloaded_weights),
                   show(options.offloaded_weights - host_memory_per_gpu(system)), system.name);
}

Workload read_workload(const std::string& name) {
  const Settings file = open_settings("workloads", "workload", name);
  file.text("description", "");
  Workload load{.input = file.parsed("isl", parse_length_range),
                .output = file.parsed("osl", parse_length_range)};
  if (file.has("prefix_tokens"))
    load.prefix_tokens = static_cast<int>(file.count("prefix_tokens", 0, kLongestSequence));
  if (file.has("turns")) load.turns.count = static_cast<int>(file.count("turns", 1, kMostTurns));
  if (file.has("turn_tokens")) load.turns.added = file.parsed("turn_tokens", parse_length_range);
  if (file.has("turn_delay")) load.turns.delay = file.quantity<Seconds>("turn_delay");
  file.reject_unknown_keys();
  return load;
}

}  // namespace

ResolvedSetup resolve_setup(const ServingSetup& setup, const Model& checkpoint, System system,
                            int least_gpus) {
  check_options(setup.options);
  check_offload(setup.options, system);
  if (setup.per_domain)
    system = with_origin("--per-domain", [&] { return with_domain(system, *setup.per_domain); });
  const std::optional<int> budget = setup.budget.on(system);
  const int cluster = budget.value_or(least_gpus);
  const Health health =
      with_origin("--fail", [&] { return parse_faults(setup.faults, system, cluster, setup.link_failure); });
  Engine engine = with_origin("--engine", [&] { return load_engine(setup.engine); });
  engine.settle_on(system.gpu.fp4 == FlopsPerSecond());
  engine.timing.expert_skew = setup.expert_skew.value_or(engine.timing.expert_skew);
  ServingOptions options = setup.options;
  if (setup.power_cap)
    options.power_cap = with_origin("--power-cap", [&] { return serving_cap(system.gpu, *setup.power_cap); });
  Subject subject = resolve_subject(checkpoint, setup.model, system.gpu);
  return {.service = {{system, std::move(engine), health},
                      std::move(subject.model),
                      subject.cache_format,
                      std::move(options)},
          .budget = budget,
          .usable = budget || !setup.faults.empty() ? usable_gpus_per_domain(system, health, cluster)
                                                    : std::vector<int>()};
}

Workload resolve_load(const LoadChoice& choice) {
  Workload load = choice.workload.empty()
                      ? Workload()
                      : with_origin("--workload", [&] { return read_workload(choice.workload); });
  load.input = choice.input.value_or(load.input);
  load.output = choice.output.value_or(load.output);
  load.prefix_tokens = choice.prefix_tokens.value_or(std::min(load.prefix_tokens, load.input.least));
  load.turns = {choice.turns.value_or(load.turns.count), choice.turn_tokens.value_or(load.turns.added),
                choice.turn_delay.value_or(load.turns.delay)};
  if (load.turns.count > 1 && load.turns.added.most == 0) {
    throw InputError(
        "--turns needs the new tokens of each later turn; add --turn-tokens 256, or --workload chat or "
        "agent");
  }
  load.concurrency = choice.concurrency;
  load.rate = choice.rate;
  load.requests = choice.requests;
  load.seed = choice.seed;
  return load;
}

std::vector<std::string> workload_names() {
  return builtin_names("workloads");
}

}  // namespace racktwin
