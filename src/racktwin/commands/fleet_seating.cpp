#include "racktwin/commands/fleet_seating.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include <utility>
#include "racktwin/commands/system_planner.hpp"
#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/planner/planner.hpp"
#include "racktwin/reliability/start_time.hpp"

namespace racktwin {
namespace {

// A plan with more GPUs than this, over the best's, is not near it.
constexpr double kNearBest = 1.34;
// Other plans are sought for so many services, those with the largest blocks, if these are of this share of a
// domain.
constexpr std::size_t kMostReplanned = 6;
constexpr double kAwkwardBlock = 0.25;

struct Candidate {
  int kind = 0;
  PlanReport plan;
};
using Candidates = std::vector<Candidate>;

class FleetPlanner {
 public:
  FleetPlanner(const FleetFile& file, const fleet::Rules& rules, Loader& loader)
      : file_(file), rules_(rules), loader_(loader), candidates_(file.services.size()) {}

  FleetSeating run() {
    plan_services();
    for (const FillerEntry& each : file_.fillers)
      seating_.fillers.push_back(with_origin(each.origin, [&] {
        return std::visit([&](const auto& request) { return filler_of(request, each.origin); }, each.request);
      }));
    for (std::size_t kind = 0; kind < seating_.racks.size(); ++kind) limit_by_power(static_cast<int>(kind));
    std::optional<fleet::Packing> packing = fewest_racks();
    if ((!packing || halves_would_save_a_rack(*packing)) &&
        (candidates_.size() > 1 || !packing || !file_.choice.racks.empty())) {
      add_near_best();
      packing = fewest_racks();
    }
    if (!packing)
      throw Infeasible(
          "--rack-power {} leaves a domain too few GPUs for a worker or a replica; raise it, or set "
          "power_cap",
          show(file_.choice.rack_power.value_or(Watts())));
    for (std::size_t kind = 0; kind < seating_.racks.size(); ++kind)
      seating_.racks[kind].racks_needed = packing->racks[kind];
    if (!file_.choice.racks.empty()) packing = within_given_racks();
    return finished(*packing);
  }

 private:
  void plan_services() {
    const std::vector<ServiceEntry>& entries = file_.services;
    // What is wrong with the input shows first, and in the file's order.
    std::vector<Workload> loads;
    for (const ServiceEntry& entry : entries) {
      with_origin(entry.origin, [&] {
        loads.push_back(load_to_plan(entry.request, loader_));
        const Budget& budget = entry.request.setup.machine.budget;
        if (!loads.back().has_arrivals() && !budget.gpus && !budget.racks &&
            (entries.size() > 1 || entry.tenants.front().demand.levels.values.size() > 1))
          throw InputError(
              "it has no load; give its peak as request_rate, or sessions, concurrency or a trace");

        for (const std::string& name : or_default(entry.request.systems))
          kind_of(name, entry.request.setup.machine, entry.request.systems);
      });
    }
    read_given_racks();
    std::vector<std::vector<SystemPlans>> plans(entries.size());
    std::atomic<double> done = 0;
    parallel_for(entries.size(), [&](std::size_t at) {
      ServingSetup setup = entries[at].request.setup;
      for (const std::string& name : or_default(entries[at].request.systems)) {
        setup.system = name;
        plans[at].push_back(with_origin(entries[at].origin, [&] {
          return plan_on_system(entries[at].request, setup, loads[at], loader_, [](double) {});
        }));
      }
      report_progress("Planning the fleet", 0.6 * (done += 1) / static_cast<double>(entries.size()));
    });
    for (std::size_t at = 0; at < entries.size(); ++at) {
      SeatedService& service = seating_.services.emplace_back();
      for (SystemPlans& each : plans[at]) {
        if (!each.best) continue;
        seating_.is_exhaustive = seating_.is_exhaustive && each.exhaustive;
        const ServingSetup& setup = each.best->question.setup;
        candidates_[at].push_back(
            {kind_of(setup.system, setup.machine, entries[at].request.systems), std::move(*each.best)});
      }
      if (candidates_[at].empty()) service.refusal = plans[at].front().refusal();
    }
  }

  int kind_of(const std::string& name, const MachineChoice& machine,
              const std::vector<std::string>& others = {}) {
    const System system = resolve_system(loader_.system(name), machine, others);
    const auto key = [](const System& each) {
      return std::tuple(each.name, each.gpus_per_domain(), each.price.per_gpu);
    };
    std::vector<FleetRacks>& all = seating_.racks;
    const auto found =
        std::ranges::find(all, key(system), [&](const FleetRacks& each) { return key(each.system); });
    if (found != all.end()) return static_cast<int>(found - all.begin());
    const int domain = system.gpus_per_domain(), rack = system.gpus_per_rack();
    all.push_back({name,
                   system,
                   {domain, domain < rack ? rack / domain * domain : rack, system.tray.gpus,
                    system.price.per_gpu * rack, std::nullopt, file_.choice.survives.value_or(Part::none)}});
    return static_cast<int>(all.size()) - 1;
  }

  void read_given_racks() {
    std::vector<std::string> names;
    names.reserve(seating_.racks.size());
    for (const FleetRacks& each : seating_.racks) names.push_back(each.system.name);
    given_racks_.resize(names.size());
    for (const GivenRacks& given : file_.choice.racks) {
      if (given.system.empty() && names.size() > 1)
        throw InputError(
            "--racks: the fleet has several kinds of rack; give each its own, as in --racks {}={}",
            names.front(), given.racks);
      const std::size_t kind = given.system.empty() ? 0 : with_origin("--racks", [&] {
        return find_name("system", given.system, names);
      });
      if (std::ranges::count(names, names[kind]) > 1)
        throw InputError(
            "--racks: services give {} different prices or domains; set those once, at the top of the file",
            names[kind]);
      const fleet::RackKind& racks = seating_.racks[kind].kind;
      if (racks.survives == Part::rack && given.racks <= divide_up(racks.domain, racks.rack))
        throw Infeasible("--racks {} is no more than the spares of --survive rack; raise it", given.racks);
      given_racks_[kind] = given.racks;
    }
  }

  fleet::DayFiller filler_on(const System& system, int kind, int gpus, int most_copies, PerSecond tokens,
                             Watts power, Seconds lost) {
    hottest_[kind] = std::max(hottest_[kind], power / gpus);
    return {{kind, gpus, std::min(gpus, system.gpus_per_domain()), most_copies}, tokens, power, lost};
  }

  // Fillers get no racks of their own, so they take the first of their systems that services are on.
  template <typename Request>
  int filler_kind(Request& request, const MachineChoice& machine) {
    const std::size_t known = seating_.racks.size();
    for (const std::string& name : or_default(request.systems)) {
      const int kind = kind_of(name, machine, request.systems);
      seating_.racks.resize(known);
      if (std::cmp_less(kind, known)) {
        request.systems = {name};
        return kind;
      }
    }
    throw InputError("no service runs on its system, so nothing is idle there; give it a service's system");
  }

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
        seating_.racks[kind].system, kind, best.gpus(), kMostGpus, best.output(), best.power,
        std::ranges::max(start_times(load_failure_rates().serving, priced)) + best.measurement.e2e.mean());
  }

  fleet::DayFiller filler_of(TrainRequest request, const std::string& /*origin*/) {
    const int kind = filler_kind(request, request.machine);
    const TrainAnswer answer = train(request).answers.front();
    return filler_on(answer.system, kind, answer.best.step.split.gpus(), 1,
                     PerSecond(answer.best.tokens_per_second), answer.power,
                     load_failure_rates().job_restart + rules_.lost_training);
  }

  // A rack seats as many GPUs as it could feed if all did the hungriest work, while the others idle.
  void limit_by_power(int index) {
    if (!file_.choice.rack_power) return;
    auto& [name, system, kind, racks, needed] = seating_.racks[index];
    Watts hottest = hottest_[index];
    for (const Candidates& each : candidates_) {
      for (const Candidate& one : each)
        hottest = std::max(hottest, one.kind == index ? one.plan.power / one.plan.gpus() : Watts());
    }
    const Watts idle = fleet::idle_power_per_gpu(system);
    const int unit = kind.domain < system.gpus_per_rack() ? kind.domain : kind.tray;
    const double fed =
        (*file_.choice.rack_power - idle * system.gpus_per_rack()) / std::max(hottest - idle, Watts(1));
    const int seats = static_cast<int>(std::min<double>(fed, kind.rack)) / unit * unit;
    if (seats <= 0)
      throw Infeasible("--rack-power {} feeds no work on {}, whose rack idles at {}; raise it",
                       show(*file_.choice.rack_power), system.name, show(idle * system.gpus_per_rack()));
    if (kind.domain >= kind.rack) kind.domain = kind.domain / kind.rack * seats;
    kind.rack = seats;
  }

  std::vector<fleet::RackKind> kinds() const {
    std::vector<fleet::RackKind> all(seating_.racks.size());
    std::ranges::transform(seating_.racks, all.begin(), &FleetRacks::kind);
    return all;
  }

  fleet::Seats seats_of(std::size_t service, const Candidate& candidate) const {
    const PlanReport& plan = candidate.plan;
    fleet::Seats seats = fleet::seats_for(
        *plan.question.service, plan.deployment, candidate.kind, seating_.racks[candidate.kind].kind,
        shares_trays_ || plan.question.setup.machine.billing == BillingUnit::gpu);
    seats.priority = file_.services[service].priority;
    return seats;
  }

  std::vector<std::vector<fleet::Option>> options_of(std::span<const Candidates> candidates) const {
    std::vector<std::vector<fleet::Option>> options;
    for (std::size_t service = 0; service < candidates.size(); ++service) {
      if (!candidates[service].empty()) options.emplace_back();
      for (const Candidate& each : candidates[service])
        options.back().push_back(seats_of(service, each).option);
    }
    return options;
  }
  std::optional<fleet::Packing> packed(std::span<const Candidates> candidates) const {
    return fleet::pack(kinds(), options_of(candidates));
  }
  static int racks_in(const fleet::Packing& packing) {
    return std::reduce(packing.racks.begin(), packing.racks.end());
  }

  // Services have their trays to themselves, unless sharing them saves a rack or makes them fit.
  std::optional<fleet::Packing> fewest_racks() {
    shares_trays_ = false;
    std::optional<fleet::Packing> whole = packed(candidates_);
    if (whole && whole->fits && seating_.racks.front().kind.most_racks) return whole;
    shares_trays_ = true;
    const std::optional<fleet::Packing> shared = packed(candidates_);

    shares_trays_ = !whole || !whole->fits || (shared && racks_in(*shared) < racks_in(*whole));
    return shares_trays_ ? shared : whole;
  }

  // Empty seats stand for a service without a candidate.
  fleet::Floor floor_of(std::span<const Candidates> candidates, const fleet::Packing& packing) const {
    std::vector<fleet::Seats> seats(candidates.size());
    auto choice = packing.choices.begin();
    for (std::size_t at = 0; at < seats.size(); ++at) {
      if (!candidates[at].empty()) seats[at] = seats_of(at, candidates[at][*choice++]);
    }
    std::vector<int> sizes;
    sizes.reserve(seating_.racks.size());
    for (const FleetRacks& each : seating_.racks) sizes.push_back(each.system.gpus_per_rack());
    return fleet::seat_services(std::move(seats), packing, kinds(), sizes);
  }

  // Of each domain of a kind, beside the spares.
  std::vector<int> room_in(const fleet::Floor& floor, int index) const {
    const fleet::RackKind& kind = seating_.racks[index].kind;
    const std::vector<int> free = floor.free_gpus();
    const bool keeps_trays = kind.survives == Part::tray && kind.domain > kind.tray;
    std::vector<int> room;
    for (std::size_t at = 0; at < free.size(); ++at) {
      if (floor.domains[at].kind == index)
        room.push_back(std::max(0, free[at] - (keeps_trays ? kind.tray : 0)));
    }
    const int spare = kind.survives == Part::rack ? divide_up(kind.rack, kind.domain)
                                                  : (kind.survives == Part::tray && !keeps_trays ? 1 : 0);
    room.resize(std::max(0, static_cast<int>(room.size()) - spare));
    return room;
  }

  // Whether other plans are worth their search.
  bool halves_would_save_a_rack(const fleet::Packing& packing) const {
    std::vector<std::vector<fleet::Option>> options = options_of(candidates_);
    for (std::vector<fleet::Option>& own : options) {
      for (fleet::Option& option : own) {
        const fleet::RackKind& kind = seating_.racks[option.kind].kind;
        for (const int gpus : option.is_apart ? std::vector<int>() : std::exchange(option.blocks, {})) {
          const int half = gpus > kAwkwardBlock * kind.domain ? gpus / 2 / kind.tray * kind.tray : 0;
          option.blocks.push_back(gpus - half);
          if (half > 0) option.blocks.push_back(half);
        }
      }
    }
    return racks_in(*fleet::pack(kinds(), options)) < racks_in(packing);
  }

  // Aggregated workers, and replicas of half the load, come in smaller blocks than the best plan may.
  void add_near_best() {
    std::vector<std::pair<double, std::size_t>> awkward;
    for (std::size_t at = 0; at < candidates_.size(); ++at) {
      if (candidates_[at].empty() || candidates_[at].front().plan.deployment.is_apart) continue;
      const Candidate& best = candidates_[at].front();
      const fleet::RackKind& kind = seating_.racks[best.kind].kind;
      const int block = std::ranges::max(seats_of(at, best).option.blocks);
      // A service of many domains has enough small workers to fill its own gaps.
      if (block > kAwkwardBlock * kind.domain && block > kind.tray && best.plan.gpus() <= 2 * kind.domain)
        awkward.emplace_back(-1.0 * block / kind.domain, at);
    }
    std::ranges::sort(awkward);
    awkward.resize(std::min(awkward.size(), kMostReplanned));
    parallel_for(awkward.size(), [&](std::size_t at) {
      const std::size_t service = awkward[at].second;
      const Candidate best = candidates_[service].front();
      for (const int replicas : {1, 2}) {
        if (const std::optional<Deployment> other =
                near_best(file_.services[service].request, best.plan, replicas))
          add_candidate(service, best, *other, candidates_[service], true);
      }
    });
  }

  static PlanQuestion open_question(const PlanRequest& request, const PlanReport& best) {
    PlanQuestion question = plan_question(request, best.question);
    question.usable.clear();
    return question;
  }
  static Among among(const PlanRequest& request) {
    return request.layouts.takes_untried ? Among::starting : Among::tried;
  }

  static std::optional<Deployment> near_best(const PlanRequest& request, const PlanReport& best,
                                             int replicas) {
    if (replicas > 1 ? best.load.recording != nullptr : !best.deployment.is_split()) return std::nullopt;
    PlanQuestion question = open_question(request, best);
    question.load = question.load.times(1.0 / replicas);
    const Planner planner(*best.question.service, question, among(request));
    std::optional<Plan> plan = planner
                                   .search({.targets = question.targets,
                                            .least_merit = replicas / (kNearBest * best.gpus()),
                                            .only_aggregates = replicas == 1})
                                   .plan;
    if (!plan) return std::nullopt;
    plan->deployment.replicas *= replicas;
    return plan->deployment;
  }

  void add_candidate(std::size_t service, const Candidate& best, const Deployment& deployment, Candidates& to,
                     bool must_hold) const {
    const ServingQuestion& question = best.plan.question;
    PlanReport plan =
        plan_report(question, file_.services[service].request.load, question.load,
                    Trials(*question.service, question.setup.targets).run(deployment, question.load));
    if (!must_hold || plan.objections().empty()) to.push_back({best.kind, std::move(plan)});
  }

  // What carries the most of the service's load in the room that is left.
  Candidates cut_to_fit(std::size_t service, const fleet::Floor& floor) const {
    const PlanRequest& request = file_.services[service].request;
    Candidates cut;
    double most = 0;
    for (std::vector<int> tried; const Candidate& each : candidates_[service]) {
      if (std::ranges::count(tried, each.kind) > 0) continue;
      tried.push_back(each.kind);
      const auto [input, output] = typical_lengths(each.plan.load);
      PlanQuestion question{
          .load = each.plan.load.recording ? Workload{{input, input}, {output, output}} : each.plan.load,
          .targets = request.setup.targets,
          .usable = room_in(floor, each.kind),
          .limits = request.setup.deployment.limits(),
          .layouts = request.layouts};
      question.load.rate.reset();
      question.load.concurrency.reset();
      question.load.requests.reset();
      std::erase(question.usable, 0);
      if (question.usable.empty()) continue;
      // Other workers, or none to spare, may yet carry it all.
      PlanQuestion whole = question;
      whole.load = each.plan.load;
      const bool may_fit = 2 * question.budget() >= each.plan.gpus();
      if (const std::optional<Plan> all =
              may_fit ? Planner(*each.plan.question.service, whole, among(request)).best().plan
                      : std::nullopt) {
        cut.clear();
        add_candidate(service, each, all->deployment, cut, false);
        return cut;
      }
      const std::optional<Plan> plan =
          Planner(*each.plan.question.service, question, among(request)).best().plan;
      if (!plan || plan->merit <= most) continue;
      most = plan->merit;
      cut.clear();
      add_candidate(service, each, plan->deployment, cut, false);
    }
    return cut;
  }

  // By priority, and then in the file's order, each service is seated whole, or else cut to what is left.
  fleet::Packing within_given_racks() {
    for (std::size_t kind = 0; kind < given_racks_.size(); ++kind)
      seating_.racks[kind].kind.most_racks = given_racks_[kind];
    if (const std::optional<fleet::Packing> all = fewest_racks(); all->fits) return *all;
    std::vector<std::size_t> order(candidates_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t at) { return file_.services[at].priority; });
    std::vector<Candidates>& kept = kept_.emplace(candidates_.size());
    fleet::Packing packing = *packed(kept);
    const auto takes = [&](std::size_t service, Candidates own) {
      kept[service] = std::move(own);
      const std::optional<fleet::Packing> tried = packed(kept);
      if (tried && tried->fits)
        packing = *tried;
      else
        kept[service].clear();
      return !kept[service].empty();
    };
    for (const std::size_t at : order) {
      if (takes(at, candidates_[at])) continue;
      seating_.services[at].is_cut = true;
      takes(at, cut_to_fit(at, floor_of(kept, packing)));
    }
    return packing;
  }

  FleetSeating finished(const fleet::Packing& packing) {
    const std::vector<Candidates>& kept = kept_ ? *kept_ : candidates_;
    seating_.floor = floor_of(kept, packing);
    seating_.is_exhaustive = seating_.is_exhaustive && packing.is_exhaustive;
    for (std::size_t kind = 0; kind < seating_.racks.size(); ++kind)
      seating_.racks[kind].racks = seating_.racks[kind].kind.most_racks.value_or(packing.racks[kind]);
    auto choice = packing.choices.begin();
    for (std::size_t at = 0; at < kept.size(); ++at) {
      if (candidates_[at].empty()) continue;
      const Candidate& chosen = kept[at].empty() ? candidates_[at].front() : kept[at][*choice++];
      const PlanReport& best = std::ranges::find(candidates_[at], chosen.kind, &Candidate::kind)->plan;
      SeatedService& service = seating_.services[at];
      service.plan = chosen.plan;
      service.best = to_string(best.deployment);
      service.gpus_needed = (service.is_cut ? best : chosen.plan).gpus();
      seating_.floor.services[at].option.kind = chosen.kind;
      seating_.floor.services[at].priority = file_.services[at].priority;
    }
    return std::move(seating_);
  }

  const FleetFile& file_;
  const fleet::Rules& rules_;
  Loader& loader_;
  FleetSeating seating_;
  std::vector<Candidates> candidates_;           // for each service, the best on each system first
  std::optional<std::vector<Candidates>> kept_;  // where not all fit
  std::vector<int> given_racks_;                 // for each kind
  std::map<int, Watts> hottest_;                 // of fillers, for each GPU of a kind
  bool shares_trays_ = false;
};

}  // namespace

FleetSeating seat_fleet(const FleetFile& file, const fleet::Rules& rules, Loader& loader) {
  return FleetPlanner(file, rules, loader).run();
}

}  // namespace racktwin
