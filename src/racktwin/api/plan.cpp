#include "racktwin/api/plan.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/api/estimate.hpp"
#include "racktwin/api/priced_systems.hpp"
#include "racktwin/api/replay.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/planner/layouts.hpp"
#include "racktwin/planner/search.hpp"
#include "racktwin/serving/serve.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

// A search replays its trace a hundred times or so, from memory.
constexpr std::int64_t kLongestPlannedTrace = 2'000'000;

void append(Arguments& arguments, const Arguments& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
}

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
  SystemPlanner(const PlanRequest& request, const PlanResult& result, const Model& checkpoint,
                const std::string& name, const System& system)
      : request_(request),
        result_(result),
        name_(name),
        setup_(setup_of(request, result)),
        resolved_(resolve_setup(setup_, checkpoint, system)) {
    const Format fastest = fastest_format(checkpoint, system.gpu);
    if (setup_.model.precision.empty() &&
        traits(fastest).element_bits < traits(main_format(checkpoint)).element_bits) {
      hints_.push_back(
          fmt::format("{} runs {} natively, which is smaller and faster than this checkpoint's {}; try "
                      "--precision fastest",
                      system.name, name_of(fastest), name_of(main_format(checkpoint))));
    }
  }

  SystemPlans run(PlanQuestion question) const {
    SystemPlans plans{.context = context_of(resolved_), .budget = resolved_.budget, .hints = hints_};
    question.usable = resolved_.usable;
    try {
      const SearchResult found = search(resolved_.service, question);
      plans.evaluated = found.evaluated;
      plans.simulated = found.simulated;
      plans.exhaustive = found.exhaustive;
      plans.frontier.resize(found.frontier.size());
      parallel_for(1 + found.frontier.size(), [&](std::size_t at) {
        if (at == 0 && found.best) plans.best = report(*found.best, true);
        if (at > 0) plans.frontier[at - 1] = report(found.frontier[at - 1], false);
      });
      if (found.nearest) plans.nearest = report(*found.nearest, false);
      if (result_.trace) {
        plans.losses = trace_losses(*result_.trace, (found.best ? found.best : found.nearest)->measurement,
                                    resolved_.service.model.max_context);
      }
      if (found.best) add_hints(*found.best, plans.hints);
      if (plans.best) add_doubts(plans, *plans.best);
    } catch (const Infeasible& error) {
      plans.no_fit = error.what();
    }
    return plans;
  }

 private:
  static ServingSetup setup_of(const PlanRequest& request, const PlanResult& result) {
    ServingSetup setup = request.setup;
    // The search tries step budgets below the prompt's length.
    setup.options.chunked_prefill = true;
    if (!result.is_for_cheapest && !setup.budget.gpus && !setup.budget.racks)
      setup.budget.gpus = kDefaultBudget;
    return setup;
  }

  void add_hints(const Plan& best, std::vector<std::string>& hints) const {
    if (std::ranges::any_of(best.deployment.shapes(), [](const Pool& pool) { return pool.layout.pp > 1; })) {
      hints.emplace_back("no measured run has a pipeline; --max-pp 1 keeps to layouts like those measured");
    }
    if (!request_.layouts.beyond_engine && best.load.longest_input() >= kShortestSplitContext)
      hints.emplace_back(
          "prompts this long may gain from context parallelism, which cannot be exported; try --all-layouts");
    if (result_.trace && best.measurement.drain > 0.2 * best.measurement.duration) {
      hints.emplace_back(
          "this trace is short beside its longest answers, so output reads low and cost per token high; "
          "give a longer one, or its mean lengths and --request-rate");
    }
    const bool has_histories = result_.trace ? best.measurement.blocks > 0 : best.load.turns.count > 1;
    if (has_histories && setup_.options.router == ServingOptions().router) {
      hints.emplace_back(
          "these requests share prefixes; try --router cache-aware and --cache-tiers hbm,peer,grace");
    }
  }

  PlanReport report(const Plan& plan, bool with_domain_worth) const {
    ServingSetup setup = setup_;
    setup.options.chunked_prefill = plan.deployment.entry().max_step_tokens &&
                                    !resolved_.service.platform.engine.scheduler.chunks_prefill;
    PlanReport report;
    if (result_.trace) {
      const PricedDeployment priced(resolved_.service, plan.deployment, typical_lengths(plan.load));
      report = {trace_result(setup, resolved_, priced, plan.measurement, *result_.trace),
                std::nullopt,
                {"replay", setup.model.model, request_.trace.path}};
      append(report.argv, arguments_of(plan.deployment));
      append(report.argv, arguments_of(request_.trace));
    } else {
      LoadChoice load = request_.load;
      load.concurrency = plan.load.concurrency;
      const PricedDeployment priced(resolved_.service, plan.deployment, typical_lengths(plan.load));
      report = {estimate_result(setup, resolved_, priced, load, plan.load, plan.measurement),
                load.concurrency,
                {"estimate", setup.model.model}};
      if (with_domain_worth)
        report.domain_worth = domain_worth(resolved_.service, plan.deployment, plan.load);
      append(report.argv, arguments_of(plan.deployment));
      append(report.argv, arguments_of(load));
    }
    append(report.argv, arguments_of(setup, name_));
    return report;
  }

  const PlanRequest& request_;
  const PlanResult& result_;
  const std::string& name_;
  ServingSetup setup_;
  ResolvedSetup resolved_;
  std::vector<std::string> hints_;
};

std::shared_ptr<Recording> read_whole(const TraceOptions& options) {
  auto recording = std::make_shared<Recording>(options);
  Recording& reader = *recording;
  if (reader.summary().requests > kLongestPlannedTrace) {
    throw InputError(
        "--trace has {} requests, and a search takes {}; choose its busiest part with --from and --until",
        show_count(reader.summary().requests), show_count(kLongestPlannedTrace));
  }
  reader.hold_in_memory();
  return recording;
}

ResultJson plan_json(const PlanReport& plan) {
  ResultJson json = serving_json(plan);
  json["concurrency"] = plan.concurrency ? ResultJson(*plan.concurrency) : ResultJson();
  json["argv"] = plan.argv;
  return json;
}

}  // namespace

bool PlanResult::has_answer() const {
  return std::ranges::any_of(systems, [](const SystemPlans& plans) { return plans.best.has_value(); });
}

PlanResult plan(const PlanRequest& request) {
  const std::vector<std::string> names =
      request.systems.empty() ? std::vector<std::string>{kDefaultSystem} : request.systems;
  const std::vector<System> systems = priced_systems(names, request.setup.prices);
  const Model checkpoint = load_model(request.setup.model.model);

  PlanQuestion question{.targets = request.setup.targets,
                        .billing = request.setup.billing,
                        .limits = request.limits,
                        .layouts = request.layouts};
  PlanResult result{.targets = question.targets};

  if (request.trace.path.empty()) {
    result.load = question.load = resolve_load(request.load);
  } else {
    question.load.recording = read_whole(request.trace);
    result.trace = question.load.recording->summary();
  }
  result.is_for_cheapest = question.load.has_arrivals();

  for (std::size_t at = 0; at < systems.size(); ++at) {
    question.progress = [&](double done) {
      request.progress((static_cast<double>(at) + done) / static_cast<double>(systems.size()));
    };
    result.systems.push_back(
        SystemPlanner(request, result, checkpoint, names[at], systems[at]).run(question));
  }
  return result;
}

std::string to_json(const PlanResult& result) {
  ResultJson results = ResultJson::array();
  for (const SystemPlans& plans : result.systems) {
    ResultJson& json = results.emplace_back(
        ResultJson{{"system", plans.context.system},
                   {"evaluated", plans.evaluated},
                   {"simulated", plans.simulated},
                   {"exhaustive", plans.exhaustive},
                   {"best", plans.best ? plan_json(*plans.best) : ResultJson()},
                   {"nearest", plans.nearest ? plan_json(*plans.nearest) : ResultJson()},
                   {"frontier", ResultJson::array()},
                   {"error", plans.no_fit.empty() ? ResultJson() : ResultJson(plans.no_fit)},
                   {"losses", plans.losses},
                   {"ties", plans.ties},
                   {"hints", plans.hints}});
    for (const PlanReport& each : plans.frontier) json["frontier"].push_back(plan_json(each));
  }
  return json_document({{"objective", result.is_for_cheapest ? "cheapest" : "most_output"},
                        {"model", result.systems.front().context.model},
                        {"load", result.load ? load_json(*result.load) : ResultJson()},
                        {"targets", targets_json(result.targets)},
                        {"results", results}});
}

}  // namespace racktwin
