#include "racktwin/commands/plan.hpp"

#include "racktwin/commands/estimate.hpp"
#include "racktwin/commands/replay.hpp"
#include "racktwin/commands/site_power.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/planner/layouts.hpp"
#include "racktwin/planner/search.hpp"
#include "racktwin/questions/tuning.hpp"

namespace racktwin {
namespace {

double output_for_gpus_paid(const PlanReport& plan) {
  return plan.output().value() / plan.gpus_paid;
}

// Says where the choice of the best plan, or its meeting the targets, is within the prediction's error.
void add_doubts(SystemPlans& plans, const PlanReport& best) {
  const ServingIntervals& intervals = best.intervals();
  for (const PlanReport& other : plans.frontier) {
    const bool is_near =
        output_for_gpus_paid(other) * (1 + intervals.resolution) >= output_for_gpus_paid(best);
    if (is_near && other.meets_targets() && other.deployment.shapes() != best.deployment.shapes())
      add_once(plans.ties, to_string(other.deployment));
  }
  if (!plans.ties.empty()) {
    plans.hints.push_back(
        fmt::format("on {}, {} cannot be told apart from {}: they are within {}, the error of a comparison; "
                    "benchmark them",
                    plans.context.system, to_string(best.deployment), join(plans.ties, " or "),
                    show_percent(intervals.resolution)));
  }
  const auto check = [&](const char* name, const Targets& alone, Interval interval) {
    if (target_ratio(best.measurement, alone) * interval.high <= 1) return;
    plans.hints.push_back(
        fmt::format("the {} target lies within the best plan's 80% interval; to be safe, ask for {} less",
                    name, show_percent(1 - 1 / interval.high)));
  };
  check("TTFT", {.ttft = best.targets.ttft}, intervals.ttft);
  check("TPOT", {.tpot = best.targets.tpot}, intervals.tpot);
}

// Plans on one system.
class SystemPlanner {
 public:
  SystemPlanner(const PlanRequest& request, ServingSetup setup, const Workload& load, Loader& loader)
      : request_(request) {
    // The search tries step budgets below the prompt's length.
    setup.options.chunked_prefill = true;
    Budget& budget = setup.machine.budget;
    if (!load.has_arrivals() && !budget.gpus && !budget.racks) budget.gpus = kDefaultBudget;
    question_ = resolve_open(setup, load, loader, request.systems);

    const Model& checkpoint = loader.model(setup.model.model);
    const System& system = question_.service->platform.system;
    const Format fastest = fastest_format(checkpoint, system.gpu);
    if (setup.model.precision.empty() &&
        traits(fastest).element_bits < traits(main_format(checkpoint)).element_bits) {
      hints_.push_back(
          fmt::format("{} runs {} natively, which is smaller and faster than this checkpoint's {}; try "
                      "--precision fastest",
                      system.name, name_of(fastest), name_of(main_format(checkpoint))));
    }
  }

  SystemPlans run(std::function<void(double)> progress) const {
    const ServingSetup& setup = question_.setup;
    SystemPlans plans{.context = context_of(*question_.service), .budget = question_.budget, .hints = hints_};
    try {
      const SearchResult found = search(*question_.service, {.load = question_.load,
                                                             .targets = setup.targets,
                                                             .usable = question_.usable,
                                                             .billing = setup.machine.billing,
                                                             .limits = setup.deployment.limits(),
                                                             .layouts = request_.layouts,
                                                             .progress = std::move(progress)});
      plans.evaluated = found.evaluated;
      plans.simulated = found.simulated;
      plans.exhaustive = found.exhaustive;
      plans.frontier.resize(found.frontier.size());
      parallel_for(found.frontier.size(),
                   [&](std::size_t at) { plans.frontier[at] = report(found.frontier[at]); });
      if (found.nearest) plans.nearest = report(*found.nearest);
      if (!found.best) return plans;
      PlanReport& best = plans.best.emplace(report(*found.best));
      if (!best.load.recording) best.domain_worth = domain_worth(*question_.service, best);
      add_hints(*found.best, plans.hints);
      add_doubts(plans, best);
    } catch (const Infeasible& error) {
      plans.no_fit = error.what();
    }
    return plans;
  }

 private:
  void add_hints(const Plan& best, std::vector<std::string>& hints) const {
    if (std::ranges::any_of(best.deployment.shapes(), [](const Pool& pool) { return pool.layout.pp > 1; })) {
      hints.emplace_back("no measured run has a pipeline; --max-pp 1 keeps to layouts like those measured");
    }
    if (!request_.layouts.beyond_engine && best.load.longest_input() >= kShortestSplitContext)
      hints.emplace_back(
          "prompts this long may gain from context parallelism, which cannot be exported; try --all-layouts");
    if (best.load.recording && best.measurement.drain > 0.2 * best.measurement.duration) {
      hints.emplace_back(
          "this trace is short beside its longest answers, so output reads low and cost per token high; "
          "give a longer one, or its mean lengths and --request-rate");
    }
    const bool has_histories = best.load.recording ? best.measurement.blocks > 0 : best.load.turns.count > 1;
    if (has_histories && question_.setup.options.router == ServingOptions().router) {
      hints.emplace_back(
          "these requests share prefixes; try --router cache-aware and --cache-tiers hbm,peer,grace");
    }
  }

  // The question that the plan answers, as `estimate` or `replay` would be asked it.
  PlanReport report(const Plan& plan) const {
    const Service& service = *question_.service;
    ServingQuestion question = question_;
    question.deployment = plan.deployment;
    question.load = plan.load;
    bool& chunks = question.setup.options.chunked_prefill;
    chunks = plan.deployment.entry().max_step_tokens && !service.platform.engine.scheduler.chunks_prefill;
    keep_engine_limits(service, plan.load, question.deployment, chunks);
    question.setup.deployment = question.deployment;
    LoadChoice load = request_.load;
    load.concurrency = plan.load.concurrency;
    return {
        serving_result(question, load, PricedDeployment(service, plan.deployment, typical_lengths(plan.load)),
                       plan.measurement),
        question,
        plan.load.recording ? arguments_of({"replay"}, ReplayRequest{question.setup, load}, declare)
                            : arguments_of({"estimate"}, EstimateRequest{question.setup, load}, declare)};
  }

  const PlanRequest& request_;
  ServingQuestion question_;
  std::vector<std::string> hints_;
};

}  // namespace

void declare(Schema& schema, PlanRequest& request) {
  schema.about("Find the best way to serve a model, and compare systems",
               "racktwin plan deepseek-r1 --precision fastest --isl 8192 --osl 1024 --ttft 2s --tpot 20ms");
  schema.toggle("--all-layouts",
                "Also try rarely measured layouts, and those that the engine is not known to run",
                request.layouts.beyond_engine);
  schema
      .count("--max-pp", "The deepest pipeline to try; 1 for none", request.layouts.most_stages, 1,
             kMostStages)
      .remote();
  schema.toggle("--brief", "Leave out the commands that reproduce the frontier", request.is_brief);
  declare_model(schema, request.setup.model);
  declare_load(schema, request.load);
  schema.group("Trace");
  schema.text("--trace", "FILE", "Plan for these requests, in place of a load", request.load.trace.path);
  declare_trace(schema, request.load.trace, {"--trace"});
  declare_targets(schema, request.setup.targets);
  schema.group("Machine");
  declare_systems(schema, request.systems);
  declare_serving_machine(schema, request.setup);
  schema
      .add("--site-power", "POWER", "Find the power cap and rack count that make the most of this IT power",
           request.site_power, parse_positive<Watts>)
      .excludes({"--power-cap", "--fail", "--concurrency", "--sessions", "--request-rate", "--trace"});
  declare_engine(schema, request.setup);
  declare_serving_export(schema, request.export_to, "the best plan");
}

PlanResult plan(const PlanRequest& request) {
  const std::vector<std::string> names = or_default(request.systems);
  check_export(request.export_to, names);
  Loader loader;
  for (const std::string& name : names) loader.system(name);
  PlanResult result{request, resolve_load(request.load, Replays::many_times)};
  for (const std::string& name : names) {
    ServingSetup setup = request.setup;
    setup.system = name;
    const auto plan_under = [&](std::optional<Watts> cap, int share, int shares) {
      setup.machine.power_cap = cap;
      return SystemPlanner(request, setup, result.load, loader).run([&](double done) {
        report_progress("Planning", (static_cast<double>(result.systems.size()) + (share + done) / shares) /
                                        static_cast<double>(names.size()));
      });
    };
    const System& system = loader.system(name);
    result.systems.push_back(
        request.site_power ? sweep_caps(system, setup.machine.budget.on(system).value_or(kDefaultBudget),
                                        *request.site_power, plan_under)
                           : plan_under(setup.machine.power_cap, 0, 1));
  }
  report_progress("Planning", 1);
  const std::optional<PlanReport>& best = result.systems.front().best;
  if (best && !request.export_to.folder.empty())
    result.exported = export_serving(request.export_to, best->question, *best, best->argv);
  return result;
}

std::vector<PlanComparison> PlanResult::comparisons() const {
  std::vector<const PlanReport*> met;
  for (const SystemPlans& plans : systems) {
    if (plans.best && plans.best->output() > PerSecond()) met.push_back(&*plans.best);
  }
  std::vector<PlanComparison> all;
  for (const PlanReport* plan : met) {
    const PlanReport& base = *met.back();
    if (plan == &base) break;
    all.push_back({plan->context.system, base.context.system,
                   output_for_gpus_paid(*plan) / output_for_gpus_paid(base),
                   *base.energy_per_token() / *plan->energy_per_token()});
    if (plan->cost() > DollarsPerSecond())
      all.back().per_dollar = *base.cost_per_million() / *plan->cost_per_million();
  }
  return all;
}

Outcome PlanResult::outcome() const {
  Outcome outcome{
      .is_no = std::ranges::none_of(systems, [](const SystemPlans& plans) { return plans.best.has_value(); }),
      .losses = systems.front().losses()};
  if (!request.export_to.folder.empty() && !exported)
    outcome.warnings = {"nothing was exported, as there is no best plan"};
  if (!outcome.is_no) return outcome;
  for (const SystemPlans& plans : systems) {
    outcome.warnings.push_back(
        plans.nearest ? fmt::format("no plan meets the targets on {}; at the nearest, {}",
                                    plans.context.system, join(plans.nearest->shortfalls(), "; "))
                      : plans.no_fit);
  }
  return outcome;
}

}  // namespace racktwin
