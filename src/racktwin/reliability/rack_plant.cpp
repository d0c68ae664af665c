#include "racktwin/reliability/rack_plant.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/facility/plant_parts.hpp"

namespace racktwin {
namespace {

constexpr Seconds kShortestTick{0.25};
constexpr Seconds kTickWhileDown{5};
constexpr Kelvins kSampleStep{1};
constexpr std::size_t kMostSamples = 2000;
// A GPU that hovers at its limit would otherwise fill the report.
constexpr Kelvins kCoolAgain{3};

class RackPlant final : public Plant {
 public:
  RackPlant(const System& system, const FaultScenario& scenario, PlantScope scope)
      : system_(system), design_(rack_design(system)), reboot_(scenario.rates.gpu_reset) {
    const int racks = divide_up(scenario.gpus, system.gpus_per_rack());
    for (const Fault& fault : scenario.faults) {
      if (fault.is_in_facility()) with_origin(quote(to_string(fault)), [&] { watch(fault, racks); });
    }
    for (int number = 0; scope == PlantScope::every_rack && number < racks; ++number)
      states_[number] = {.number = number, .may_overheat = true};
    for (const auto& entry : states_) racks_.push_back(entry.first);
  }

  std::span<const int> racks() const override { return racks_; }

  void advance(Seconds now, std::span<const Watts> gpu_power, const Health& health,
               FaultReport& report) override {
    const Seconds span = now - std::exchange(now_, now);
    for (std::size_t at = 0; at < racks_.size(); ++at) {
      Rack& rack = states_.at(racks_[at]);
      if (rack.may_overheat) cool(rack, span, gpu_power[at], health, report);
      if (design_.power.shelves > 0) feed(rack, health, report);
      switch_power(rack, report);
    }
  }

  RackLimit limit(int rack) const override {
    const auto found = states_.find(rack);
    return found == states_.end() ? RackLimit() : found->second.limit;
  }

  std::optional<Seconds> holds_for() const override {
    std::optional<Seconds> least;
    const auto bound = [&](Seconds time) {
      least = std::min(std::max(time, kShortestTick), least.value_or(kHour));
    };
    for (const auto& [number, rack] : states_) {
      if (rack.booted) bound(*rack.booted - now_);
      if (!rack.may_overheat) continue;
      // Half the time that a GPU at full power, with no cooling at all, takes to start throttling.
      const double room = rack.thermal ? (design_.thermal.throttle - rack.thermal->gpu()).value() : 0;
      const Seconds heating = Joules(room * design_.thermal.gpu_j_per_k) / system_.gpu.max_power / 2;
      bound(rack.limit.is_up ? heating : kTickWhileDown);
    }
    return least;
  }

  PoweredRound run(const Round& round, int stages, const RackLimit& limit) const override {
    double clock = limit.clock;
    if (limit.power_cap) clock = std::min(clock, clock_under_cap(system_.gpu, *limit.power_cap, round.work));
    const StepTime work = slowed(round.work, clock);
    const double stretch = work.total() / round.work.total();
    const Round slow{work, round.period * stretch, round.drain * stretch};
    return {slow, gpu_power(system_.gpu, gpu_use(work, slow.period * stages), clock), clock};
  }

  void list_assumptions(std::vector<std::string>& assumptions) const {
    const bool has_heat =
        std::ranges::any_of(states_, [](const auto& entry) { return entry.second.may_overheat; });
    assumptions.emplace_back(
        "a rack's power limit is shared evenly by its GPUs, and all throttle and trip with its busiest "
        "worker's");
    for (const Figure& figure : design_.figures) {
      if (has_heat && figure.assumed &&
          (figure.key.starts_with("thermal.") || figure.key.starts_with("liquid.")))
        assumptions.push_back(assumption_line(figure));
    }
  }

 private:
  struct Rack {
    int number = 0;
    bool may_overheat = false;
    std::optional<RackThermal> thermal;
    CoolingState cooling;
    bool is_throttling = false;
    std::optional<Temperature> sampled;
    int lost_shelves = 0;
    bool has_power = true;
    std::optional<Seconds> booted;  // when it will be up again
    RackLimit limit;
  };

  void watch(const Fault& fault, int racks) {
    const Sharing sharing = sharing_of(fault.kind, system_, design_);
    sharing.check(fault.index, racks);
    const int first = fault.index / sharing.each * sharing.racks;
    for (int number = first; number < std::min(racks, first + sharing.racks); ++number) {
      states_[number].number = number;
      if (fault.kind != FaultKind::shelf) states_[number].may_overheat = true;
    }
  }

  void tell(FaultReport& report, const Rack& rack, const char* kind, std::string_view text) const {
    report.events.push_back({now_, kind, fmt::format("rack {} {}", rack.number, text)});
  }

  void cool(Rack& rack, Seconds span, Watts gpu_power, const Health& health, FaultReport& report) const {
    RackThermal& thermal = rack.thermal ? *rack.thermal : rack.thermal.emplace(system_, design_, gpu_power);
    thermal.advance(span, rack.has_power ? gpu_power : Watts(), rack.cooling);
    rack.cooling = cooling_state(design_, health, rack.number);
    if (!rack.limit.is_up) thermal.restart();
    rack.limit.clock = throttled_clock(design_.thermal, thermal.gpu());
    if (!rack.is_throttling && rack.limit.clock < 1) {
      rack.is_throttling = true;
      tell(report, rack, "throttled",
           fmt::format("throttles: its GPUs pass {}", show(design_.thermal.throttle)));
    } else if (rack.is_throttling && thermal.gpu() < design_.thermal.throttle - kCoolAgain) {
      rack.is_throttling = false;
      if (rack.limit.is_up) tell(report, rack, "restored", "has cooled, and runs at full clock");
    }
    const bool has_moved = !rack.sampled || std::abs((thermal.gpu() - *rack.sampled) / kSampleStep) >= 1;
    const bool has_tripped = thermal.is_shut_down() && rack.limit.is_up;
    if ((has_moved && report.heat.size() < kMostSamples) || has_tripped) {
      rack.sampled = thermal.gpu();
      report.heat.push_back({now_, rack.number, thermal.gpu().celsius, thermal.clock()});
    }
  }

  void feed(Rack& rack, const Health& health, FaultReport& report) const {
    const int lost = Sharing{design_.power.shelves, 1}.count_serving(rack.number, health.shelves);
    if (std::exchange(rack.lost_shelves, lost) == lost) return;
    const Watts supply = design_.power.shelf_rating * (design_.power.shelves - lost);
    const Watts cap = gpu_power_within(system_, design_, supply);
    rack.has_power = cap > Watts();
    const bool is_capped = rack.has_power && cap < system_.gpu.max_power;
    rack.limit.power_cap = is_capped ? std::optional(cap) : std::nullopt;
    if (!rack.has_power) return;
    tell(report, rack, is_capped ? "capped" : "supplied",
         fmt::format(
             "has {} of shelves, {}", show(supply),
             is_capped ? "which caps each GPU at " + show(cap) : "enough for its full sustained load"));
  }

  void switch_power(Rack& rack, FaultReport& report) const {
    const bool is_too_hot = rack.thermal && rack.thermal->is_shut_down();
    if (is_too_hot || !rack.has_power) {
      rack.booted.reset();
      if (!std::exchange(rack.limit.is_up, false)) return;
      tell(report, rack, "shut_down",
           fmt::format("shuts down: {}; once that is mended, it takes {} min to boot",
                       is_too_hot ? "its GPUs reach " + show(design_.thermal.shutdown)
                                  : "its shelves cannot carry it even at idle",
                       show(reboot_ / Seconds(60))));
    } else if (!rack.limit.is_up) {
      rack.booted = rack.booted.value_or(now_ + reboot_);
      if (now_ + kMicrosecond < *rack.booted) return;
      rack.booted.reset();
      rack.limit.is_up = true;
      tell(report, rack, "powered_up", "has booted again");
    }
  }

  System system_;
  RackDesign design_;
  Seconds reboot_;
  std::map<int, Rack> states_;
  std::vector<int> racks_;
  Seconds now_;
};

}  // namespace

std::unique_ptr<Plant> make_rack_plant(const System& system, const FaultScenario& scenario,
                                       std::vector<std::string>& assumptions, PlantScope scope) {
  if (scope == PlantScope::faulty_racks && std::ranges::none_of(scenario.faults, &Fault::is_in_facility))
    return nullptr;
  auto plant = std::make_unique<RackPlant>(system, scenario, scope);
  plant->list_assumptions(assumptions);
  return plant;
}

}  // namespace racktwin
