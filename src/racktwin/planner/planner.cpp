#include "racktwin/planner/planner.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/parallel.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/planner/trials.hpp"

namespace racktwin {
namespace {

// Where each simulation is long, the frontier has fewer points.
constexpr int kFrontierLevels = 4;
constexpr int kFewFrontierLevels = 3;
constexpr double kBindingShare = 0.9;
constexpr double kLongFrontierRun = 30'000;
constexpr std::array kFrontierSpeedups = {0.5, 1.4, 2.0, 3.0};
// Over what the fastest workers do with a lone request.
constexpr std::array kNearMisses = {1.05, 1.3, 2.0, 4.0, 16.0};

Targets eased(Targets targets, double times) {
  if (targets.ttft) targets.ttft->limit *= times;
  if (targets.tpot) targets.tpot->limit *= times;
  return targets;
}

}  // namespace

Planner::Planner(const Service& service, const PlanQuestion& question, Among among)
    : service_(service), question_(question), among_(among) {
  check_lengths(question.load, service.model);
  curves_ = worker_curves(service, question, among);
}

SearchResult Planner::search(const SearchOrder& order) const {
  return racktwin::search(service_, question_, curves_, among_, order);
}

SearchResult Planner::best(double least_merit) const {
  return search({.targets = question_.targets, .least_merit = least_merit});
}

std::optional<Plan> Planner::rough(const Targets& targets) const {
  return search({targets, Depth::rough}).plan;
}

std::optional<Plan> Planner::nearest() const {
  if (curves_.decode.empty()) return std::nullopt;
  const Workload& load = question_.load;
  if (load.rate && load.concurrency) {
    // The clients may be too few to send the rate, whatever serves them.
    PlanQuestion closed = question_;
    closed.load.rate.reset();
    const std::optional<Plan> plan = Planner(service_, closed, among_).nearest();
    return plan ? std::optional(Trials(service_, question_.targets).run(plan->deployment, load))
                : std::nullopt;
  }
  const double least = std::max(least_miss(curves_, question_.targets), 1 / kNearMisses.front());
  if (std::isinf(least)) return std::nullopt;
  for (const double times : kNearMisses) {
    if (auto plan = rough(eased(question_.targets, least * times))) return plan;
    if (!question_.targets.ttft && !question_.targets.tpot) break;
  }
  return load.has_arrivals() ? all_of_the_budget() : rough({});
}

// Where the load is too much for the budget: what carries the most of it.
std::optional<Plan> Planner::all_of_the_budget() const {
  PlanQuestion open{.load = question_.load,
                    .usable = question_.usable,
                    .limits = question_.limits,
                    .layouts = question_.layouts,
                    .encodes_apart = question_.encodes_apart};
  if (open.usable.empty()) return std::nullopt;
  const auto [input, output] = curves_.traffic.typical;
  if (open.load.recording) open.load = {.input = {input, input}, .output = {output, output}};
  open.load.rate.reset();
  open.load.concurrency.reset();
  WorkerCurves curves = curves_;
  curves.traffic.rate.reset();
  curves.traffic.span.reset();
  curves.traffic.clients.reset();
  const std::optional<Plan> plan =
      racktwin::search(service_, open, curves, among_, {.depth = Depth::rough, .wants_plan = false}).plan;
  return plan ? std::optional(Trials(service_, question_.targets).run(plan->deployment, question_.load))
              : std::nullopt;
}

std::vector<Plan> Planner::frontier(const Plan& chosen, double optimism) const {
  if (curves_.traffic.typical.output == 1) return {chosen};
  const Targets& asked = question_.targets;
  const Targets first_token{target_ratio(chosen.measurement, {.ttft = asked.ttft}) <= 1 ? asked.ttft
                                                                                        : std::nullopt};

  std::vector<Plan> plans = {chosen};
  const int levels = chosen.measurement.simulated > kLongFrontierRun ? kFewFrontierLevels : kFrontierLevels;
  std::vector<Seconds> speeds;
  if (question_.load.has_arrivals()) {
    // With a prefix cache each run costs several times as much.
    const std::size_t step = chosen.measurement.blocks > 0 ? 2 : 1;
    for (std::size_t at = 0; at < kFrontierSpeedups.size(); at += step)
      speeds.push_back(chosen.token_time() / kFrontierSpeedups[at]);
  } else {
    const Seconds fastest = 1.2 * least_miss(curves_, {.tpot = Target{kSecond}}) * kSecond;
    for (int level = 0; level < levels; ++level)
      speeds.push_back(fastest * std::pow(chosen.token_time() / fastest, 1.0 * level / levels));
    // Slower tokens gain nothing where something else is the limit.
    if (target_ratio(chosen.measurement, {.tpot = asked.tpot}) > kBindingShare)
      speeds.push_back(chosen.token_time() / kFrontierSpeedups.front());
  }

  std::vector<std::optional<Plan>> found(speeds.size());
  parallel_for(speeds.size(), [&](std::size_t at) {
    found[at] = search({.targets = {first_token.ttft, Target{speeds[at]}},
                        .depth = Depth::sketch,
                        .optimism = std::max(1.0, optimism)})
                    .plan;
  });
  for (std::optional<Plan>& plan : found) {
    if (plan) plans.push_back(std::move(*plan));
  }

  // One that seems to beat the chosen plan does so only by leaving no margin.
  const auto is_rash = [&](const Plan& plan) {
    return plan.measurement.overloaded || target_ratio(plan.measurement, first_token) > 1 ||
           (plan.merit >= chosen.merit && plan.token_time() < 1.1 * chosen.token_time());
  };
  plans.erase(std::remove_if(plans.begin() + 1, plans.end(), is_rash), plans.end());
  std::ranges::stable_sort(plans, {},
                           [](const Plan& plan) { return std::pair(-plan.merit, plan.token_time()); });
  std::vector<Plan> frontier;
  for (Plan& plan : plans) {
    const bool is_chosen = plan.deployment == chosen.deployment && plan.merit == chosen.merit;
    if (is_chosen || frontier.empty() || plan.token_time() < frontier.back().token_time())
      frontier.push_back(std::move(plan));
  }
  return frontier;
}

std::string why_none_fits(const Service& service, const PlanQuestion& question) {
  const System& system = service.platform.system;
  const Lengths longest = traffic_of(question.load, {}, service.model.max_context).longest;
  const int budget = question.budget();
  const Bytes needed = weight_bytes(service.model) +
                       cache_bytes(service.model, longest.input + longest.output, service.cache_format);
  const Bytes hbm = system.gpu.hbm * budget;
  std::string where = system.name;
  std::string shortfall;
  if (!question.usable.empty()) {
    where = fmt::format("{} GPUs of {}", budget, system.name);
    shortfall = needed > hbm
                    ? fmt::format(", {} more than their HBM", show(needed - hbm))
                    : fmt::format(", which leaves too little of their {} for working memory", show(hbm));
  }
  return fmt::format("{} does not fit {}: its weights and one request's cache take {}{}; {}",
                     service.model.name, where, show(needed), shortfall,
                     fewest_gpus_advice(service, WorkerRole::aggregated, longest));
}

}  // namespace racktwin
