#include "racktwin/commands/fleet_plans.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "racktwin/commands/system_planner.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/planner/planner.hpp"
#include "racktwin/reliability/start_time.hpp"

namespace racktwin {
namespace {

// A plan with more GPUs than this, over the best's, is not near it.
constexpr double kNearBest = 1.34;

Among layouts_among(const PlanRequest& request) {
  return request.layouts.takes_untried ? Among::starting : Among::tried;
}

class FillerPlanner {
 public:
  FillerPlanner(const std::vector<FleetRacks>& racks, const fleet::Rules& rules, Loader& loader)
      : racks_(racks), rules_(rules), loader_(loader) {}

  fleet::DayFiller filler_of(PlanRequest request, const std::string& origin) {
    const int kind = filler_kind(request, request.setup.machine);
    request.is_bare = true;
    request.setup.system = request.systems.front();
    const SystemPlans plans =
        plan_on_system(request, request.setup, load_to_plan(request, loader_), loader_, [](double) {});
    if (!plans.best) throw Infeasible("{}: {}", origin, plans.refusal());
    const PlanReport& best = *plans.best;
    const PricedDeployment priced(*best.question.service, best.deployment, typical_lengths(best.load));
    // It fills its batches before it gives tokens at its full rate.
    return filler_on(
        kind, best.gpus(), kMostGpus, best.output(), best.power,
        std::ranges::max(start_times(load_failure_rates().serving, priced)) + best.measurement.e2e.mean());
  }

  fleet::DayFiller filler_of(TrainRequest request, const std::string& /*origin*/) {
    const int kind = filler_kind(request, request.machine);
    const TrainAnswer answer = train(request).answers.front();
    return filler_on(kind, answer.best.step.split.gpus(), 1, PerSecond(answer.best.tokens_per_second),
                     answer.power, load_failure_rates().job_restart + rules_.lost_training);
  }

 private:
  fleet::DayFiller filler_on(int kind, int gpus, int most_copies, PerSecond tokens, Watts power,
                             Seconds lost) const {
    return {{kind, gpus, std::min(gpus, racks_[kind].system.gpus_per_domain()), most_copies},
            tokens,
            power,
            lost};
  }

  // Fillers get no racks of their own, so they take the first of their systems that services are on.
  template <typename Request>
  int filler_kind(Request& request, const MachineChoice& machine) {
    std::vector<FleetRacks> all = racks_;
    for (const std::string& name : or_default(request.systems)) {
      const int kind = kind_of(all, name, machine, request.systems, loader_);
      if (std::cmp_less(kind, racks_.size())) {
        request.systems = {name};
        return kind;
      }
    }
    throw InputError("no service runs on its system, so nothing is idle there; give it a service's system");
  }

  const std::vector<FleetRacks>& racks_;
  const fleet::Rules& rules_;
  Loader& loader_;
};

}  // namespace

Workload load_of(const ServiceEntry& entry, bool is_lone, std::vector<FleetRacks>& racks, Loader& loader) {
  return with_origin(entry.origin, [&] {
    const PlanRequest& request = entry.request;
    Workload load = load_to_plan(request, loader);
    const Budget& budget = request.setup.machine.budget;
    if (!load.has_arrivals() && !budget.gpus && !budget.racks &&
        (!is_lone || entry.tenants.front().demand.levels.values.size() > 1))
      throw InputError("it has no load; give its peak as request_rate, or sessions, concurrency or a trace");
    for (const std::string& name : or_default(request.systems))
      kind_of(racks, name, request.setup.machine, request.systems, loader);
    return load;
  });
}

std::vector<std::vector<SystemPlans>> plan_services(std::span<const ServiceEntry> entries,
                                                    std::span<const Workload> loads, Loader& loader) {
  std::vector<std::vector<SystemPlans>> plans(entries.size());
  std::atomic<double> done = 0;
  parallel_for(entries.size(), [&](std::size_t at) {
    ServingSetup setup = entries[at].request.setup;
    for (const std::string& name : or_default(entries[at].request.systems)) {
      setup.system = name;
      plans[at].push_back(with_origin(entries[at].origin, [&] {
        return plan_on_system(entries[at].request, setup, loads[at], loader, [](double) {});
      }));
    }
    report_progress(kFleetProgress, 0.6 * (done += 1) / static_cast<double>(entries.size()));
  });
  return plans;
}

fleet::DayFiller plan_filler(const FillerEntry& entry, const std::vector<FleetRacks>& racks,
                             const fleet::Rules& rules, Loader& loader) {
  FillerPlanner planner(racks, rules, loader);
  return with_origin(entry.origin, [&] {
    return std::visit([&](const auto& request) { return planner.filler_of(request, entry.origin); },
                      entry.request);
  });
}

std::vector<PlanReport> plans_near(const PlanRequest& request, const PlanReport& best) {
  std::vector<PlanReport> plans;
  for (const int replicas : {1, 2}) {
    if (replicas > 1 ? best.load.recording != nullptr : !best.deployment.is_split()) continue;
    PlanQuestion question = plan_question(request, best.question);
    question.usable.clear();
    question.load = question.load.times(1.0 / replicas);
    const Planner planner(*best.question.service, question, layouts_among(request));
    std::optional<Plan> plan = planner
                                   .search({.targets = question.targets,
                                            .least_merit = replicas / (kNearBest * best.gpus()),
                                            .only_aggregates = replicas == 1})
                                   .plan;
    if (!plan) continue;
    plan->deployment.replicas *= replicas;
    if (PlanReport other = in_place_of(request, best, plan->deployment); other.objections().empty())
      plans.push_back(std::move(other));
  }
  return plans;
}

std::optional<Plan> plan_within(const PlanRequest& request, const PlanReport& best, std::vector<int> room,
                                Aim aim) {
  std::erase(room, 0);
  if (room.empty()) return std::nullopt;
  PlanQuestion question = plan_question(request, best.question);
  question.usable = std::move(room);
  question.encodes_apart = best.deployment.has_encoders();
  if (aim == Aim::most_load) {
    const auto [input, output] = typical_lengths(best.load);
    if (best.load.recording) question.load = Workload{{input, input}, {output, output}};
    question.load.rate.reset();
    question.load.concurrency.reset();
    question.load.requests.reset();
  }
  return Planner(*best.question.service, question, layouts_among(request)).best().plan;
}

PlanReport in_place_of(const PlanRequest& request, const PlanReport& best, const Deployment& deployment) {
  const ServingQuestion& question = best.question;
  return plan_report(question, request.load, question.load,
                     Trials(*question.service, question.setup.targets).run(deployment, question.load));
}

}  // namespace racktwin
