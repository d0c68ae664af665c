#include "racktwin/questions/serving_result.hpp"

#include <numeric>

#include "racktwin/core/text.hpp"
#include "racktwin/facility/serving_power.hpp"
#include "racktwin/hardware/unvalidated.hpp"
#include "racktwin/launch/seating.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/questions/serving_notes.hpp"
#include "racktwin/questions/timed_faults.hpp"
#include "racktwin/serving/serve.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

PoolReport report_of(const WorkerModel& worker, Pool pool, int replicas, const PoolActivity& activity,
                     const Measurement& measurement) {
  pool.workers *= replicas;
  const double tokens =
      measurement.input_tokens + (worker.role() == WorkerRole::prefill ? 0 : measurement.output_tokens);
  const double typical = std::max(1.0, tokens / std::max(1.0, measurement.completed));
  const Seconds available = std::max(measurement.duration, kNanosecond) * pool.workers;
  return {.role = worker.role(),
          .pool = pool,
          .max_batch = worker.max_batch(),
          .max_step_tokens = worker.max_step_tokens(),
          .memory = worker.memory(),
          .cache_tokens = worker.role() == WorkerRole::encode ? 0 : worker.cache_tokens(typical),
          .busy = std::min(1.0, activity.busy() / available),
          .activity = activity};
}

// Where no budget bounds it, the cluster is as large as the deployment needs.
std::vector<int> domains_of(const ServingQuestion& question) {
  if (!question.usable.empty()) return question.usable;
  const Deployment& deployment = question.deployment;
  const int domain = question.service->platform.system.gpus_per_domain();
  std::vector<int> whole(divide_up(gpus_spanned(deployment.shapes(), deployment.replicas, domain), domain),
                         domain);
  return whole;
}

constexpr int kServerDomain = 8;

std::vector<std::string> trace_losses(const TraceSummary& trace, const Measurement& measurement,
                                      int max_context) {
  std::vector<std::string> lines;
  lines.reserve(trace.skipped.size());
  for (const SkippedRows& rows : trace.skipped) {
    lines.push_back(
        fmt::format("{} skipped: {} (first at {})", show_count(rows.count), rows.reason, rows.first));
  }
  const auto rejected = [&](Rejection reason) {
    return std::llround(measurement.rejected[static_cast<std::size_t>(reason)]);
  };
  if (const auto count = rejected(Rejection::beyond_context); count > 0) {
    lines.push_back(
        fmt::format("{} rejected: longer than the model's limit of {} tokens, which --max-model-len raises",
                    show_count(count), show_count(max_context)));
  }
  if (const auto count = rejected(Rejection::beyond_cache); count > 0) {
    lines.push_back(
        fmt::format("{} rejected: larger than a rank's whole cache; use a wider worker", show_count(count)));
  }
  if (const auto count = rejected(Rejection::lost); count > 0) {
    lines.push_back(fmt::format("{} lost: faults left them out of retries, or without a worker for too long",
                                show_count(count)));
  }
  return lines;
}

// Whole nodes are those that a job would ask for, with any gaps that seating leaves in them.
int gpus_to_bill(const System& system, BillingUnit unit, const Deployment& deployment) {
  if (deployment.is_apart) return deployment.replicas * gpus_to_bill(system, unit, {deployment.pools});
  // Seating takes too long beyond this.
  constexpr int kMostSeated = 2304;
  const auto packs = [&](const Pool& pool) { return pool.layout.gpus() % system.tray.gpus == 0; };
  if (unit != BillingUnit::node || deployment.gpus() > kMostSeated ||
      std::ranges::all_of(deployment.shapes(), packs))
    return billed_gpus(system, unit, deployment.gpus());
  return launch::seat_job(deployment, system).nodes * system.tray.gpus;
}

}  // namespace

ServingContext context_of(const Service& service) {
  return {.model = service.model.name,
          .system = service.platform.system.name,
          .software = service.platform.system.gpu.software,
          .kind = run_kind(service),
          .engine = service.platform.engine.name,
          .engine_version = service.platform.engine.version,
          .weights = main_format(service.model),
          .cache = service.cache_format,
          .price = service.platform.system.price,
          .gpus_per_domain = service.platform.system.gpus_per_domain(),
          .gpus_per_tray = service.platform.system.tray.gpus,
          .gpus_per_rack = service.platform.system.gpus_per_rack(),
          .is_unvalidated = is_unvalidated(service.platform.system)};
}

std::optional<Dollars> ServingResult::cost_per_million() const {
  return output() > PerSecond() ? std::optional(cost() / output() * 1e6) : std::nullopt;
}

std::optional<Joules> ServingResult::energy_per_token() const {
  return output() > PerSecond() ? std::optional(power / output()) : std::nullopt;
}

std::optional<PerSecond> ServingResult::output_per_user() const {
  return measurement.tpot.empty() ? std::nullopt : std::optional(1 / measurement.tpot.mean());
}

const ServingIntervals& ServingResult::intervals() const {
  return has_long_prompts(measurement)
             ? long_context_intervals()
             : stored_intervals(!extrapolations.empty(), context.software, context.kind);
}

std::optional<double> ServingResult::sessions() const {
  if (!load.has_turns() || load.requests) return std::nullopt;
  if (load.concurrency && !load.rate) return *load.concurrency;
  return std::min<double>(requests() * (measurement.e2e.mean() + load.mean_pause()),
                          load.concurrency.value_or(kMostRequests));
}

double ServingResult::prefix_hit_ratio(Tier tier) const {
  return measurement.hit_tokens[static_cast<std::size_t>(tier)] / std::max(1.0, measurement.input_tokens);
}

double ServingResult::prefix_hit_ratio() const {
  return measurement.hit_ratio();
}

std::vector<std::string> ServingResult::shortfalls() const {
  std::vector<std::string> missed;
  const auto check = [&](const char* name, const Histogram& times, const std::optional<Target>& target) {
    const Seconds measured = target ? statistic(times, target->percentile).value_or(Seconds()) : Seconds();
    if (!target || measured <= target->limit) return;
    missed.push_back(fmt::format("{} {} is {}, {}x the target of {}",
                                 target->percentile ? fmt::format("p{}", *target->percentile) : "mean", name,
                                 show(measured), show(measured / target->limit), show(target->limit)));
  };
  const double all = measurement.completed + unserved();
  const auto count = [&](Rejection reason, std::string_view fate) {
    if (const auto number = std::llround(measurement.rejected[static_cast<std::size_t>(reason)]); number > 0)
      missed.push_back(
          fmt::format("{} of {} requests are {}", show_count(number), show_count(std::llround(all)), fate));
  };
  count(Rejection::beyond_context, "rejected as longer than the context limit, which --max-model-len raises");
  count(Rejection::beyond_cache, "rejected as larger than a rank's whole cache");
  count(Rejection::lost, "lost to faults");
  if (load.recording && load.recording->summary().skipped_rows() > load.recording->summary().requests) {
    const TraceSummary& trace = load.recording->summary();
    missed.push_back(
        fmt::format("{} of the trace's {} rows are skipped, too many for the rest to stand for it",
                    show_count(trace.skipped_rows()), show_count(trace.skipped_rows() + trace.requests)));
  }
  if (measurement.unsent > 0) {
    missed.push_back(
        fmt::format("{} of the {} requests a second are never sent, as all {} clients are busy; raise "
                    "--concurrency, or leave it out",
                    show(measurement.per_second(measurement.unsent).value()),
                    show(measurement.per_second(all).value()), show_count(*load.concurrency)));
  }
  if (measurement.overloaded) {
    missed.push_back(fmt::format(
        "overloaded: it completes {} requests a second, and the queue grows for as long as the load lasts",
        show(measurement.per_second(measurement.completed).value())));
  }

  if (measurement.completed == 0) missed.emplace_back("no request was served");
  check("TTFT", measurement.ttft, targets.ttft);
  check("TPOT", measurement.tpot, targets.tpot);
  return missed;
}

std::vector<std::string> ServingResult::objections() const {
  std::vector<std::string> lines;
  lines.reserve(start.refusals.size());
  for (const Refusal& each : start.refusals)
    lines.push_back(fmt::format("{} {} does not start {}: {}; {}", context.engine, context.engine_version,
                                each.pool, each.rule, each.mend));
  for (std::string& line : shortfalls()) lines.push_back(std::move(line));
  return lines;
}

Outcome ServingResult::outcome() const {
  const std::vector<std::string> lines = objections();
  Outcome outcome{.is_no = !lines.empty(), .losses = losses};
  if (outcome.is_no) outcome.warnings = {join(lines, "; ")};
  return outcome;
}

ServingResult serving_result(const ServingQuestion& question, const LoadChoice& choice,
                             const PricedDeployment& priced, Measurement measurement) {
  const ServingSetup& setup = question.setup;
  const System& system = question.service->platform.system;
  const Deployment& deployment = question.deployment;
  const Workload& load = question.load;
  const Lengths longest = load.recording ? measurement.longest : longest_lengths(load);
  const int spanned = deployment.gpus_spanned(system);
  ServingResult result{
      .context = context_of(*question.service),
      .deployment = deployment,
      .load = load,
      .targets = setup.targets,
      .gpus_paid = question.budget.value_or(gpus_to_bill(system, setup.machine.billing, deployment)),
      .racks = divide_up(spanned, system.gpus_per_rack()),
      .power = serving_power(priced, measurement),
      .tiers = priced.tier_sizes(),
      .bottleneck = find_bottleneck(priced, measurement),
      .seats = seat_workers(deployment.shapes(), domains_of(question), system.gpus_per_domain()),
      .start = check_start(priced, measurement),
      .evidence = evidence_for(*question.service, deployment),
      .extrapolations = extrapolations_of(question, measurement, longest),
      .assumptions = question.assumptions};
  const double terabytes = deployment.entry().pool.gpus() * deployment.replicas / 1e12;
  result.tier_cost = system.cpu.per_terabyte * result.tiers.host.value() * terabytes;
  if (system.ssd) result.tier_cost += system.ssd->per_terabyte * result.tiers.ssd.value() * terabytes;
  if (!result.extrapolations.empty())
    result.assumptions.push_back("extrapolated: no run in the engines' fit is " +
                                 join(result.extrapolations, ", or "));
  for (const std::string& doubt : result.start.doubts) result.assumptions.push_back(doubt);
  for (const auto& lines : {assumptions_of(choice, load, measurement, priced.service().model),
                            assumptions_of(setup, priced, measurement, longest)})
    result.assumptions.insert(result.assumptions.end(), lines.begin(), lines.end());
  // The pools that have run and the engines' rules are another GPU's. They guide a search, and show nothing.
  if (is_unvalidated(system)) {
    result.evidence = Evidence::untried;
    result.start.doubts.push_back("no engine is known to start on " + system.name);
    result.assumptions.insert(result.assumptions.begin(), result.start.doubts.back());
    mark_unvalidated(result.assumptions, system);
  }
  if (const Recording* trace = load.trace())
    result.losses = trace_losses(trace->summary(), measurement, question.service->model.max_context);
  for (const WorkerModel& pool : priced.pools())
    result.pools.push_back(report_of(pool, deployment.pools[result.pools.size()].pool, deployment.replicas,
                                     measurement.of(pool.role()), measurement));
  result.measurement = std::move(measurement);
  return result;
}

ServingResult simulate_question(const ServingQuestion& question, const LoadChoice& choice,
                                std::vector<Observer*> observers) {
  check_lengths(question.load, question.service->model);
  const PricedDeployment priced(*question.service, question.deployment, typical_lengths(question.load));
  if (question.load.recording) priced.require_room_for({1, 1});
  TimedFaults faults(question, priced);
  ServingResult result = serving_result(
      question, choice, priced,
      serve(priced, question.load, question.setup.targets, faults.added_to(std::move(observers))));
  faults.report_in(result);
  return result;
}

std::optional<DomainWorth> domain_worth(const Service& service, const ServingResult& result) {
  const System& system = service.platform.system;
  const Deployment& deployment = result.deployment;
  const Workload& load = result.load;
  const bool spreads_experts = std::ranges::any_of(deployment.shapes(), [&](const Pool& pool) {
    return pool.layout.ep > 1 && pool.layout.stage_ranks() > kServerDomain;
  });
  if (!spreads_experts || system.gpus_per_island() <= kServerDomain || kServerDomain % system.tray.gpus != 0)
    return std::nullopt;
  Service rewired = service;
  rewired.platform.system = with_domain(system, kServerDomain);
  rewired.platform.fabric = Fabric(rewired.platform.system);
  const Measurement measured = serve(PricedDeployment(rewired, deployment, typical_lengths(load)), load);
  const PerSecond output = measured.per_second(measured.output_tokens);
  return DomainWorth{kServerDomain, output, statistic(measured.ttft, std::nullopt),
                     statistic(measured.tpot, std::nullopt), output / result.output()};
}

ServingSetup with_fastest_precision(ServingSetup setup, const Workload& load, Loader& loader,
                                    RunClock clock) {
  if (!same_name(setup.model.precision, "fastest")) return setup;
  ServingSetup tried = setup;
  std::optional<std::pair<std::size_t, Seconds>> best;
  for (const std::string& precision :
       fast_precisions(loader.model(setup.model.model), loader.system(setup.system).gpu)) {
    tried.model.precision = precision;
    try {
      const ServingResult result = simulate_question(resolve(tried, load, loader, clock), {});
      const std::pair rank(result.objections().size(), result.measurement.e2e.mean());
      if (best && *best < rank) continue;
      best = rank;
      setup = tried;
    } catch (const Infeasible&) {
      continue;  // if none fits, the question itself says why
    }
  }
  return setup;
}

}  // namespace racktwin
