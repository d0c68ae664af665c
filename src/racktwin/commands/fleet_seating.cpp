#include "racktwin/commands/fleet_seating.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// Other plans are sought for so many services, those with the largest blocks, if these are of this share of a
// domain.
constexpr std::size_t kMostReplanned = 6;
constexpr double kAwkwardBlock = 0.25;

struct Candidate {
  int kind = 0;
  PlanReport plan;

  Watts power_per_gpu() const { return plan.power / plan.gpus(); }
};
using Candidates = std::vector<Candidate>;

class Seater {
 public:
  explicit Seater(const FleetFile& file) : file_(file), candidates_(file.services.size()) {}

  FleetSeating run(const fleet::Rules& rules, Loader& loader) {
    std::vector<Workload> loads;
    loads.reserve(file_.services.size());
    for (const ServiceEntry& entry : file_.services)
      loads.push_back(load_of(entry, file_.services.size() == 1, seating_.racks, loader));
    for (FleetRacks& each : seating_.racks) each.kind.survives = file_.choice.survives.value_or(Part::none);
    const std::vector<int> given = given_racks(seating_.racks, file_.choice.racks);
    add_best(plan_services(file_.services, loads, loader), loader);
    for (const FillerEntry& each : file_.fillers)
      seating_.fillers.push_back(plan_filler(each, seating_.racks, rules, loader));
    limit_by_power(candidates_);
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
      seating_.racks[kind].needed = packing->racks[kind];
    if (!file_.choice.racks.empty()) packing = within_given_racks(given);
    return finished(*packing);
  }

 private:
  void add_best(std::vector<std::vector<SystemPlans>> plans, Loader& loader) {
    for (std::size_t at = 0; at < plans.size(); ++at) {
      SeatedService& service = seating_.services.emplace_back();
      for (SystemPlans& each : plans[at]) {
        if (!each.best) continue;
        seating_.is_exhaustive = seating_.is_exhaustive && each.exhaustive;
        const ServingSetup& setup = each.best->question.setup;
        const int kind =
            kind_of(seating_.racks, setup.system, setup.machine, file_.services[at].request.systems, loader);
        candidates_[at].push_back({kind, std::move(*each.best)});
      }
      if (candidates_[at].empty()) service.refusal = plans[at].front().refusal();
    }
  }

  // A rack seats as many GPUs as it could feed if all did the hungriest work. Says whether any lost seats.
  bool limit_by_power(std::span<const Candidates> candidates) {
    bool has_lost = false;
    const auto limit = [&](int kind, Watts each) {
      if (file_.choice.rack_power && limit_seats(seating_.racks[kind], *file_.choice.rack_power, each))
        has_lost = true;
    };
    for (const fleet::DayFiller& each : seating_.fillers)
      limit(each.shape.kind, each.power / each.shape.gpus);
    for (const Candidates& own : candidates) {
      for (const Candidate& each : own) limit(each.kind, each.power_per_gpu());
    }
    return has_lost;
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
    const fleet::Spares spares = fleet::ways_to_spare(kind, {}).front();
    std::vector<int> room;
    for (std::size_t at = 0; at < free.size(); ++at) {
      if (floor.domains[at].kind == index) room.push_back(std::max(0, free[at] - spares.in_each_domain));
    }
    const int spare = divide_up(spares.together + spares.racks * kind.seats_per_rack, kind.seats_per_domain);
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
          const int half = gpus > kAwkwardBlock * kind.seats_per_domain
                               ? gpus / 2 / kind.gpus_per_tray * kind.gpus_per_tray
                               : 0;
          option.blocks.push_back(gpus - half);
          if (half > 0) option.blocks.push_back(half);
        }
      }
    }
    return racks_in(*fleet::pack(kinds(), options)) < racks_in(packing);
  }

  void add_near_best() {
    std::vector<std::pair<double, std::size_t>> awkward;
    for (std::size_t at = 0; at < candidates_.size(); ++at) {
      if (candidates_[at].empty() || candidates_[at].front().plan.deployment.is_apart) continue;
      const Candidate& best = candidates_[at].front();
      const fleet::RackKind& kind = seating_.racks[best.kind].kind;
      const int block = std::ranges::max(seats_of(at, best).option.blocks);
      // A service of many domains has enough small workers to fill its own gaps.
      if (block > kAwkwardBlock * kind.seats_per_domain && block > kind.gpus_per_tray &&
          best.plan.gpus() <= 2 * kind.seats_per_domain)
        awkward.emplace_back(-1.0 * block / kind.seats_per_domain, at);
    }
    std::ranges::sort(awkward);
    awkward.resize(std::min(awkward.size(), kMostReplanned));
    parallel_for(awkward.size(), [&](std::size_t at) {
      const std::size_t service = awkward[at].second;
      const Candidate best = candidates_[service].front();
      const FleetRacks& racks = seating_.racks[best.kind];
      const std::optional<Watts>& power = file_.choice.rack_power;
      for (PlanReport& plan : plans_near(file_.services[service].request, best.plan)) {
        Candidate other{best.kind, std::move(plan)};
        if (!power || seats_fed(racks.system, *power, other.power_per_gpu()) >= racks.kind.seats_per_rack)
          candidates_[service].push_back(std::move(other));
      }
    });
  }

  // Whether the service is seated so, beside those that are kept.
  bool takes(std::size_t service, Candidates own, fleet::Packing& packing) {
    Candidates& kept = (*kept_)[service] = std::move(own);
    const std::optional<fleet::Packing> tried = packed(*kept_);
    if (tried && tried->fits)
      packing = *tried;
    else
      kept.clear();
    return !kept.empty();
  }

  // The best plan for the request in the room that is left, on any of the service's systems. Empty if none.
  Candidates cut_to_fit(std::size_t service, const PlanRequest& request, Aim aim,
                        const fleet::Floor& floor) const {
    Candidates cut;
    double most = 0;
    for (std::vector<int> tried; const Candidate& each : candidates_[service]) {
      if (std::ranges::count(tried, each.kind) > 0) continue;
      tried.push_back(each.kind);
      const std::optional<Plan> plan = plan_within(request, each.plan, room_in(floor, each.kind), aim);
      if (!plan || plan->merit <= most) continue;
      most = plan->merit;
      cut = {{each.kind, in_place_of(request, each.plan, plan->deployment)}};
    }
    return cut;
  }

  // A plan that is cut may draw more than the seats were counted for. It is then cut again, to fewer seats,
  // for as long as those hold the services that came before it.
  bool takes_cut(std::size_t at, const PlanRequest& request, Aim aim, bool must_hold,
                 fleet::Packing& packing) {
    const std::vector<FleetRacks> racks = seating_.racks;
    Candidates before = std::exchange((*kept_)[at], {});
    for (auto others = packed(*kept_); others && others->fits; others = packed(*kept_)) {
      const Candidates cut = cut_to_fit(at, request, aim, floor_of(*kept_, *others));
      if (cut.empty() || (must_hold && !cut.front().plan.objections().empty())) break;
      if (limit_by_power({&cut, 1})) continue;
      if (takes(at, cut, packing)) return true;
      break;
    }
    seating_.racks = racks;
    (*kept_)[at] = std::move(before);
    return false;
  }

  // Other workers may yet give it all that it asks. Or else it gives up headroom, then spares, and then load.
  void seat_in_what_is_left(std::size_t at, fleet::Packing& packing) {
    const PlanRequest& asked = file_.services[at].request;
    SeatedService& service = seating_.services[at];
    PlanRequest request = asked;
    for (;; request.survives = Part::none) {
      request.headroom = asked.headroom;
      service.lost = {.spares = request.survives != asked.survives};
      service.is_cut = service.lost.spares;
      if (takes_cut(at, request, Aim::whole_load, false, packing)) return;
      request.headroom = 0;
      service.lost.headroom = asked.headroom > 0;
      service.is_cut = true;
      if (service.lost.headroom && takes_cut(at, request, Aim::whole_load, false, packing)) {
        // What room remains is headroom.
        takes_cut(at, request, Aim::most_load, true, packing);
        return;
      }
      if (request.survives == Part::none) break;
    }
    takes_cut(at, request, Aim::most_load, false, packing);
  }

  // By priority, and then in the file's order, each service is seated whole, or else cut to what is left.
  fleet::Packing within_given_racks(std::span<const int> given) {
    for (std::size_t kind = 0; kind < given.size(); ++kind)
      seating_.racks[kind].kind.most_racks = given[kind];
    if (const std::optional<fleet::Packing> all = fewest_racks(); all->fits) return *all;
    std::vector<std::size_t> order(candidates_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t at) { return file_.services[at].priority; });
    fleet::Packing packing = *packed(kept_.emplace(candidates_.size()));
    for (const std::size_t at : order) {
      if (!takes(at, candidates_[at], packing)) seat_in_what_is_left(at, packing);
    }
    if (std::ranges::none_of(seating_.services, &SeatedService::is_cut)) {
      for (std::size_t kind = 0; kind < given.size(); ++kind)
        seating_.racks[kind].needed = packing.racks[kind];
    }
    return packing;
  }

  FleetSeating finished(const fleet::Packing& packing) {
    const std::vector<Candidates>& kept = kept_ ? *kept_ : candidates_;
    seating_.floor = floor_of(kept, packing);
    seating_.is_exhaustive = seating_.is_exhaustive && packing.is_exhaustive;
    for (std::size_t kind = 0; kind < seating_.racks.size(); ++kind)
      seating_.racks[kind].count = seating_.racks[kind].kind.most_racks.value_or(packing.racks[kind]);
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
  FleetSeating seating_;
  std::vector<Candidates> candidates_;           // for each service, the best on each system first
  std::optional<std::vector<Candidates>> kept_;  // where not all fit
  bool shares_trays_ = false;
};

}  // namespace

FleetSeating seat_fleet(const FleetFile& file, const fleet::Rules& rules, Loader& loader) {
  return Seater(file).run(rules, loader);
}

}  // namespace racktwin
