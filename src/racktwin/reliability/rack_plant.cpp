#include "racktwin/reliability/rack_plant.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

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
      : system_(system),
        design_(rack_design(system)),
        gpus_(scenario.gpus),
        reboot_(scenario.rates.gpu_reset) {
    const int racks = divide_up(scenario.gpus, system.gpus_per_rack());
    for (const Fault& fault : scenario.faults) {
      if (fault.is_in_facility()) with_origin(quote(to_string(fault)), [&] { watch(fault, racks); });
    }
    for (int number = 0; scope == PlantScope::every_rack && number < racks; ++number) watch(number, true);
    for (const auto& entry : states_) racks_.push_back(entry.first);
  }

  std::span<const int> racks() const override { return racks_; }

  void advance(Seconds now, std::span<const Watts> gpu_power, const Health& health,
               FaultReport& report) override {
    const Seconds span = now - std::exchange(now_, now);
    for (std::size_t at = 0; at < racks_.size(); ++at) {
      Rack& rack = states_.at(racks_[at]);
      const std::size_t gpus = system_.gpus_per_rack();
      const std::vector<Watts> drawn = powered(rack, gpu_power.subspan(at * gpus, gpus));
      if (rack.lost_shelves > 0 && span > Seconds()) meter(rack, span, drawn, report);
      if (rack.thermal) rack.thermal->advance(span, drawn, rack.cooling);
      take_health(rack, health);
      if (rack.thermal) watch_heat(rack, *rack.thermal, report);
      if (design_.power.shelves > 0) feed(rack, health, report);
      switch_power(rack, report);
      rack.cooling.is_powered = rack.limit.is_up;
    }
  }

  RackLimit limit(int rack) const override {
    const auto found = states_.find(rack);
    return found == states_.end() ? RackLimit() : found->second.limit;
  }

  std::optional<Seconds> booted(int rack) const override { return states_.at(rack).booted; }

  double clock(int gpu) const override {
    const int rack = gpu / system_.gpus_per_rack();
    if (limit(rack).clock >= 1) return 1;
    return throttled_clock(design_.thermal, thermal(rack).gpu(gpu % system_.gpus_per_rack()));
  }

  const RackThermal& thermal(int rack) const override { return states_.at(rack).thermal.value(); }

  Watts wall_power(Watts gpu_power) const override { return wall_power_per_gpu(system_, design_, gpu_power); }

  std::optional<Seconds> holds_for() const override {
    std::optional<Seconds> least;
    const auto bound = [&](Seconds time) {
      least = std::min(std::max(time, kShortestTick), least.value_or(kHour));
    };
    for (const auto& [number, rack] : states_) {
      if (rack.booted) bound(*rack.booted - now_);
      if (!rack.thermal) continue;
      // Half the time that a GPU at full power, with no cooling at all, takes to start throttling.
      const double room = (design_.thermal.throttle - rack.thermal->gpu()).value();
      const Seconds heating = Joules(room * design_.thermal.gpu_j_per_k) / system_.gpu.max_power / 2;
      bound(rack.limit.is_up ? heating : kTickWhileDown);
    }
    return least;
  }

  PoweredRound run(const Round& round, int stages, const RackLimit& limit) const override {
    double clock = limit.clock;
    if (limit.power_cap) clock = std::min(clock, clock_under_cap(system_.gpu, *limit.power_cap, round.work));
    StepTime work = slowed(round.work, clock);
    double stretch = work.total() / round.work.total();
    const Watts idle = system_.gpu.idle_power;
    Watts power = gpu_power(system_.gpu, gpu_use(work), clock);
    // Where even the lowest clock draws too much, the GPU idles for part of the step.
    if (limit.power_cap && power > *limit.power_cap) {
      const double paused = (power - idle) / (*limit.power_cap - idle);
      work.host += work.total() * (paused - 1);
      work.slowest_stage *= paused;
      stretch *= paused;
      power = *limit.power_cap;
    }
    // A stage idles while it waits for the others.
    const double working = std::min(1.0, round.work.total() / (round.period * stages));
    return {{work, round.period * stretch, round.drain * stretch}, idle + (power - idle) * working, clock};
  }

  void list_assumptions(std::vector<std::string>& assumptions) const {
    const bool has_heat =
        std::ranges::any_of(states_, [](const auto& entry) { return entry.second.thermal.has_value(); });
    assumptions.emplace_back(
        "what a rack's shelves give is counted at the wall, and shared evenly by its GPUs; each GPU "
        "throttles "
        "by its own temperature, and a rack shuts down with its hottest");
    for (const Figure& figure : design_.figures) {
      if (has_heat && figure.assumed &&
          (figure.key.starts_with("thermal.") || figure.key.starts_with("liquid.")))
        assumptions.push_back(assumption_line(figure));
    }
  }

 private:
  struct Rack {
    int number = 0;
    std::optional<RackThermal> thermal;  // if it may overheat
    CoolingState cooling;
    bool is_throttling = false;
    std::optional<Temperature> sampled;
    std::vector<int> lost_trays;  // numbered within the rack
    int lost_shelves = 0;
    std::optional<std::size_t> metered;  // its open span in the report
    bool has_power = true;
    std::optional<Seconds> booted;  // when it will be up again
    RackLimit limit;
  };

  void watch(const Fault& fault, int racks) {
    const Sharing sharing = sharing_of(fault.kind, system_, design_);
    sharing.check(fault.index, racks);
    const int first = fault.index / sharing.each * sharing.racks;
    for (int number = first; number < std::min(racks, first + sharing.racks); ++number)
      watch(number, fault.kind != FaultKind::shelf);
  }

  void watch(int number, bool may_overheat) {
    Rack& rack = states_[number];
    rack.number = number;
    if (may_overheat && !rack.thermal) rack.thermal.emplace(system_, design_, system_.gpu.idle_power);
  }

  // A cluster may end part way through its last rack.
  int gpus_in(const Rack& rack) const {
    return std::min(system_.gpus_per_rack(), gpus_ - rack.number * system_.gpus_per_rack());
  }

  Watts supply_of(const Rack& rack) const {
    return design_.power.shelf_rating * (design_.power.shelves - rack.lost_shelves);
  }

  std::vector<Watts> powered(const Rack& rack, std::span<const Watts> gpu_power) const {
    std::vector<Watts> drawn(gpu_power.size());
    std::copy_n(gpu_power.begin(), gpus_in(rack), drawn.begin());
    for (const int tray : rack.lost_trays)
      std::fill_n(drawn.begin() + std::ptrdiff_t{tray} * system_.tray.gpus, system_.tray.gpus, Watts());
    return drawn;
  }

  void take_health(Rack& rack, const Health& health) const {
    rack.lost_trays.clear();
    for (const int tray : health.trays) {
      if (tray / system_.trays_per_rack == rack.number)
        rack.lost_trays.push_back(tray % system_.trays_per_rack);
    }
    rack.cooling = cooling_state(design_, health, rack.number);
    rack.cooling.trays_off = system_.trays_per_rack - divide_up(gpus_in(rack), system_.tray.gpus) +
                             static_cast<int>(rack.lost_trays.size());
  }

  void meter(Rack& rack, Seconds span, std::span<const Watts> drawn, FaultReport& report) const {
    if (!rack.metered || *rack.metered >= report.supply.size() ||
        report.supply[*rack.metered].rack != rack.number) {
      rack.metered = report.supply.size();
      report.supply.push_back({.rack = rack.number, .from = now_ - span, .shelves = supply_of(rack)});
    }
    ShortSupply& supply = report.supply[*rack.metered];
    supply.until = now_;
    if (!rack.limit.is_up) return;
    const Watts gpus = std::accumulate(drawn.begin(), drawn.end(), Watts());
    supply.drawn += rack_power_in_all(system_, design_, gpus, rack.cooling.trays_off).wall() * span;
  }

  void tell(FaultReport& report, const Rack& rack, const char* kind, std::string_view text) const {
    report.events.push_back({now_, kind, fmt::format("rack {} {}", rack.number, text)});
  }

  void watch_heat(Rack& rack, RackThermal& thermal, FaultReport& report) const {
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
    const bool has_changed = std::exchange(rack.lost_shelves, lost) != lost;
    if (!has_changed && lost == 0) return;
    if (has_changed) rack.metered.reset();
    const Watts supply = supply_of(rack);
    const Watts cap = gpu_power_within(system_, design_, supply, static_cast<int>(rack.lost_trays.size()));
    rack.has_power = cap > Watts();
    const bool is_capped = rack.has_power && cap < system_.gpu.max_power;
    const std::optional<Watts> limit = is_capped ? std::optional(cap) : std::nullopt;
    if (std::exchange(rack.limit.power_cap, limit) == limit && !has_changed) return;
    if (is_capped) report.deepest_cap = std::min(cap, report.deepest_cap.value_or(cap));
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
  int gpus_;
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
