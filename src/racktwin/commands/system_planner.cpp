#include "racktwin/commands/system_planner.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/commands/estimate.hpp"
#include "racktwin/commands/replay.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/planner/layouts.hpp"
#include "racktwin/planner/limit.hpp"
#include "racktwin/planner/planner.hpp"
#include "racktwin/planner/rates.hpp"
#include "racktwin/planner/spread.hpp"
#include "racktwin/questions/tuning.hpp"

namespace racktwin {
namespace {

// Says where the choice of the best plan, or its meeting the targets, is within the prediction's error.
void add_doubts(SystemPlans& plans, const PlanReport& best) {
  const ServingIntervals& intervals = best.intervals();
  for (const PlanReport& other : plans.frontier) {
    const bool is_near =
        other.output_per_gpu_paid() * (1 + intervals.resolution) >= best.output_per_gpu_paid();
    const auto layout_of = [](const PoolSettings& each) { return each.pool.layout; };
    if (is_near && other.meets_targets() &&
        !std::ranges::equal(other.deployment.pools, best.deployment.pools, {}, layout_of, layout_of))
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
  const auto& [ttft, tpot] = best.targets;
  if (ttft) check("TTFT", {.ttft = ttft}, intervals.ttft_at(ttft->percentile));
  if (tpot) check("TPOT", {.tpot = tpot}, intervals.tpot_at(tpot->percentile));
}

class SystemPlanner {
 public:
  SystemPlanner(const PlanRequest& request, const std::vector<ServingSetup>& setups, Routings routings,
                const Workload& load, Loader& loader)
      : request_(request),
        loader_(loader),
        question_(resolved(setups.front(), load)),
        asked_(plan_question(request, question_)),
        setups_(setups),
        routings_(std::move(routings)) {}

  SystemPlans run(const std::function<void(double)>& progress) {
    std::optional<Plan> best;
    for (const ServingSetup& setup : setups_) {
      adopts(setup, {.targets = asked_.targets, .least_merit = best ? best->merit : 0}, best);
      progress(0.5 * static_cast<double>(&setup - setups_.data() + 1) / static_cast<double>(setups_.size()));
    }
    if (best && (!request_.is_bare || request_.layouts.takes_untried)) add_untried(best);
    if (best) simplify_routing(best);
    for (auto setup = setups_.begin(); !best && !plans_.untried && setup != setups_.end(); ++setup) {
      const ServingQuestion first = std::exchange(question_, resolved(*setup, asked_.load));
      add_untried(best);
      if (!best && !plans_.untried) question_ = first;
    }
    plans_.context = context_of(service());
    plans_.budget = question_.budget;
    progress(0.7);

    if (!planner_) planner_.emplace(service(), asked_, allowed());
    const Planner& planner = *planner_;
    const std::optional<Plan> chosen = best ? best : nearest(planner);
    if (!chosen) {
      if (!plans_.untried)
        plans_.no_fit = Planner(service(), asked_, Among::any).has_workers()
                            ? fmt::format("no deployment on {} within {} GPUs carries this load",
                                          plans_.context.system, show_count(asked_.budget()))
                            : why_none_fits(service(), asked_);
      return std::move(plans_);
    }
    PlanReport own = report(*chosen);
    // No deployment serves a request beyond the model's context, so the search left those out.
    (best && own.objections().empty() ? plans_.best : plans_.nearest) = std::move(own);
    if (request_.is_bare) return std::move(plans_);

    std::vector<std::function<void()>> tasks = {[&] {
      for (const Plan& plan : planner.frontier(*chosen, optimism_)) plans_.frontier.push_back(report(plan));
    }};
    if (plans_.best) {
      tasks.emplace_back([&] { add_capacity(*best); });
      tasks.emplace_back([&] { add_losses(*best); });
      tasks.emplace_back([&] { add_gains(*best); });
      if (const std::optional<double> sessions = plans_.best->sessions())
        tasks.emplace_back([&, sessions] {
          plans_.cliff = cliff_of(service(), *best, *sessions, asked_.targets);
          plans_.recovers_from_cold = recovers_from_cold(service(), *best, *sessions);
        });
    }
    parallel_for(tasks.size(), [&](std::size_t at) { tasks[at](); });
    add_hints(*chosen);
    if (!plans_.best) return std::move(plans_);
    if (!best->load.recording) plans_.best->domain_worth = domain_worth(service(), *plans_.best);
    add_doubts(plans_, *plans_.best);
    return std::move(plans_);
  }

 private:
  const Service& service() const { return *question_.service; }

  // Whether a search under the setup finds a plan, which is then the best.
  bool adopts(const ServingSetup& setup, const SearchOrder& order, std::optional<Plan>& best) {
    const ServingQuestion question = resolved(setup, asked_.load);
    Planner planner(*question.service, asked_, allowed());
    SearchResult result = counted(planner.search(order), order.like == nullptr);
    if (!result.plan) return false;
    if (order.like == nullptr) optimism_ = result.forecast / result.plan->merit;
    best = std::move(result.plan);
    planner_.emplace(std::move(planner));
    question_ = question;
    return true;
  }

  // More tiers never carry less, so the best pools are found with the most, and then tried with fewer.
  void simplify_routing(std::optional<Plan>& best) {
    const auto matches = [&](const auto& change) {
      ServingSetup setup = question_.setup;
      change(setup.options);
      return adopts(setup, {.targets = asked_.targets, .least_merit = best->merit, .like = &best->deployment},
                    best);
    };
    for (const CacheTiers& tiers : std::span(routings_.tiers).subspan(1)) {
      if (!matches([&](ServingOptions& options) { options.tiers = tiers; })) break;
    }
    for (const std::string& router : std::span(routings_.routers).subspan(1))
      matches([&](ServingOptions& options) { options.router = router; });
  }

  ServingQuestion resolved(const ServingSetup& setup, const Workload& load) const {
    return resolve_open(setup, load, loader_, request_.systems);
  }

  SearchResult counted(SearchResult result, bool decides_best) {
    plans_.evaluated += result.evaluated;
    plans_.simulated += result.simulated;
    plans_.exhaustive = plans_.exhaustive && (result.exhaustive || !decides_best);
    return result;
  }

  void add_untried(std::optional<Plan>& best) {
    const bool may_win = request_.layouts.takes_untried;
    // One that is only shown beside the best is not confirmed.
    SearchOrder order{asked_.targets, best && !may_win ? Depth::glimpse : Depth::confirmed,
                      best ? kRung * best->merit : 0, optimism_};
    std::optional<Plan> plan;
    if (!may_win) plan = counted(Planner(service(), asked_, Among::untried).search(order), false).plan;
    // No measured run or recipe has a pool of encoders.
    if (asked_.load.mean_visual().patches > 0) {
      PlanQuestion apart = asked_;
      apart.encodes_apart = true;
      if (plan) order.least_merit = kRung * plan->merit;
      if (auto other = counted(Planner(service(), apart, allowed()).search(order), may_win).plan) {
        plan = std::move(other);
        asked_.encodes_apart = may_win;
      }
    }
    if (!plan) return;
    if (may_win) {
      best = std::move(plan);
      planner_.reset();
    } else if (PlanReport untried = report(*plan); untried.objections().empty()) {
      plans_.untried = std::move(untried);
      plans_.untried_gain = best ? plan->merit / best->merit : 0;
    }
  }

  Among allowed() const { return request_.layouts.takes_untried ? Among::starting : Among::tried; }

  // Among the layouts that could be best, if any holds the model.
  std::optional<Plan> nearest(const Planner& planner) const {
    std::optional<Plan> plan = planner.nearest();
    for (const Among among : {Among::starting, Among::any}) {
      if (!plan && !plans_.untried) plan = Planner(service(), asked_, among).nearest();
    }
    return plan;
  }

  void add_capacity(const Plan& best) {
    Trials trials(service(), asked_.targets);
    const bool is_open = best.load.rate && !best.load.concurrency;
    if (is_open) {
      const std::optional<PerSecond> highest =
          asked_.load.rate || asked_.headroom > 0 || asked_.survives != Part::none
              ? highest_rate(trials, best.deployment, best.load)
              : best.load.rate;
      plans_.capacity = std::max(*best.load.rate, highest.value_or(PerSecond())) * best.load.mean_turns();
    }
    std::optional<Workload> load = with_real_spread(service(), best);
    Trials spread(service(), asked_.targets, Trials::Glances::whole);
    if (!load) return;
    if (is_open)
      load->rate = rough_rate_within(spread, best.deployment,
                                     at_rate(*load, *plans_.capacity / best.load.mean_turns()));
    plans_.fails_when_spread = is_open && !load->rate;
    if (!plans_.fails_when_spread) plans_.spread = report(spread.run(best.deployment, *load));
  }

  void add_losses(const Plan& best) {
    const System& system = service().platform.system;
    for (const Part part : {Part::tray, Part::rack}) {
      if (part < asked_.survives) continue;
      std::optional<Deployment> left = best.deployment;
      if (part == Part::rack && asked_.survives == part) {
        --left->replicas;
      } else {
        left = left_after_losing(best.deployment, system, part);
      }
      AfterLoss& loss = plans_.after_loss.emplace_back(AfterLoss{part});
      if (!left) continue;
      Trials trials(service(), asked_.targets);
      loss.left = report(trials.run(*left, best.load));
      loss.holds =
          loss.left->meets_targets() && (part == asked_.survives || trials.confirm(*left, best.load).holds);
    }
  }

  void add_gains(const Plan& best) {
    const std::vector<OtherChoice> alternatives =
        alternatives_to(question_.setup, request_.left_open, loader_);

    PlanQuestion question = asked_;
    if (question.layouts.takes_untried) {
      for (const Pool& pool : best.deployment.shapes()) question.layouts.as_tried.push_back(pool.layout);
    }
    plans_.gains.resize(alternatives.size());
    parallel_for(alternatives.size(), [&](std::size_t at) {
      const auto& [option, value, setup] = alternatives[at];
      const SearchResult other = Planner(*resolved(setup, asked_.load).service, question, Among::tried)
                                     .search({.targets = asked_.targets,
                                              .depth = Depth::rough,
                                              .optimism = optimism_,
                                              .wants_plan = false});
      const double merit = other.plan ? other.plan->merit : 0;
      plans_.gains[at] = {option, value, merit / best.merit};
    });

    std::ranges::stable_sort(plans_.gains, std::greater(), &Gain::ratio);
  }

  void add_hints(const Plan& chosen) {
    std::vector<std::string>& hints = plans_.hints;
    if (request_.searched.spec_tokens && !can_draft(question_.setup, loader_))
      hints.push_back(
          service().model.name +
          " has no draft layer, so no speculation was tried; --spec-draft-model names a separate one");
    if (!request_.layouts.takes_untried && longest_lengths(chosen.load).input >= kShortestSplitContext)
      hints.emplace_back(
          "prompts this long may gain from context parallelism, which cannot be exported; try --all-layouts");
    if (request_.load.requests && !chosen.load.requests)
      hints.emplace_back(
          "a rate has to be kept up, so the plan is for the steady state and not for --requests");
    if (!request_.load.trace.path.empty() && !request_.load.concurrency && !chosen.load.recording)
      hints.emplace_back(
          "the trace does not say when its sessions start, so all are kept open at once; --sessions plans "
          "for another number");
    if (!chosen.load.recording) return;
    if (chosen.measurement.drain > 0.2 * chosen.measurement.duration) {
      hints.emplace_back(
          "this trace is short beside its longest answers, so output reads low and cost per token high; "
          "give a longer one, or its mean lengths and --request-rate");
    }
    if (chosen.measurement.rejected[static_cast<std::size_t>(Rejection::beyond_context)] == 0) return;
    ServingSetup lifted = question_.setup;
    for (const Arrival& each : chosen.load.recording->held())
      lifted.model.max_context = std::max(lifted.model.max_context.value_or(0), each.input + each.output);
    const ServingQuestion question = resolved(lifted, asked_.load);
    const Planner planner(*question.service, asked_, Among::tried);
    const std::optional<Plan> whole = planner.best().plan;
    const int gpus = whole ? whole->deployment.gpus() : 0;
    plans_.mend = fmt::format(
        "with --max-model-len {}, {}", *lifted.model.max_context,
        whole ? fmt::format("serving them all takes {} GPU{}", show_count(gpus), gpus == 1 ? "" : "s")
              : "there is no plan either, and asking with it says why");
  }

  PlanReport report(const Plan& plan) const {
    return plan_report(question_, request_.load, asked_.load, plan);
  }

  const PlanRequest& request_;
  Loader& loader_;
  ServingQuestion question_;  // with the settings that won
  PlanQuestion asked_;
  const std::vector<ServingSetup>& setups_;
  Routings routings_;
  SystemPlans plans_;
  std::optional<Planner> planner_;  // of `question_`
  double optimism_ = 1;             // of the closed forms, about the best plan
};

}  // namespace

PlanQuestion plan_question(const PlanRequest& request, const ServingQuestion& question) {
  return {.load = question.load,
          .targets = request.setup.targets,
          .usable = question.usable,
          .limits = request.setup.deployment.limits(),
          .layouts = request.layouts,
          .headroom = request.headroom,
          .survives = request.survives};
}

PlanReport plan_report(ServingQuestion question, LoadChoice load, const Workload& asked, const Plan& plan) {
  const Service& service = *question.service;
  question.deployment = plan.deployment;
  question.load = plan.load;
  bool& chunks = question.setup.options.chunked_prefill;
  chunks = plan.deployment.entry().max_step_tokens && !service.platform.engine.scheduler.chunks_prefill;
  keep_engine_limits(service, plan.load, question.deployment, chunks);
  question.setup.deployment = question.deployment;
  if (!plan.load.recording) load.rate = plan.load.rate;
  if (!plan.load.requests) load.requests.reset();
  // A rate that is given sets aside the arrivals in a workload's file.
  if ((load.rate || !load.trace.path.empty()) && !plan.load.recording)
    load.concurrency = plan.load.concurrency;
  if (plan.load.input.tail != asked.input.tail) load.input = plan.load.input;
  if (plan.load.output.tail != asked.output.tail) load.output = plan.load.output;
  return {
      serving_result(question, load, PricedDeployment(service, plan.deployment, typical_lengths(plan.load)),
                     plan.measurement),
      question,
      plan.load.recording ? arguments_of({"replay"}, ReplayRequest{question.setup, load}, declare)
                          : arguments_of({"estimate"}, EstimateRequest{question.setup, load}, declare)};
}

Workload load_to_plan(const PlanRequest& request, Loader& loader) {
  const ModelChoice& model = request.setup.model;
  Workload load = resolve_load(request.load, loader.model(model.model), Replays::many_times);
  // Sessions are drawn once, for every system.
  if (load.has_turns()) load = load.within(model.max_context.value_or(loader.model(model.model).max_context));
  // A short run would let a queue that grows pass for one that does not.
  if (load.rate || !load.concurrency) load.requests.reset();
  return load;
}

SystemPlans plan_on_system(const PlanRequest& request, ServingSetup setup, const Workload& load,
                           Loader& loader, const std::function<void(double)>& progress) {
  // The search tries step budgets below the prompt's length.
  setup.options.chunked_prefill = true;
  Budget& budget = setup.machine.budget;
  if (!load.has_arrivals() && !budget.gpus && !budget.racks) budget.gpus = kDefaultBudget;
  const Routings routings = routings_for(setup, request.searched, request.left_open, load, loader);
  return SystemPlanner(request, setups_to_search(setup, request.searched, routings, loader), routings, load,
                       loader)
      .run(progress);
}

}  // namespace racktwin
