#include "racktwin/facility/site_operation.hpp"

#include <algorithm>
#include <map>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/facility/gpu_power.hpp"

namespace racktwin {
namespace {

constexpr Temperature kUsualMean{15};
constexpr Temperature kUsualHottest{35};
constexpr double kUsualHumidity = 0.4;
// A CDU on chilled water is set no colder, for fear of dew.
constexpr Temperature kColdestSetPoint{20};

CoolingLoop loop_at(const Site& site, const SiteOperation& run, Temperature supply) {
  const Watts most =
      rack_power(run.system, run.design, site.power_cap.value_or(run.system.gpu.max_power)).to_liquid;
  CoolingLoop loop = cooling_loop(run.system, run.design, supply, most);
  if (site.liquid.facility_flow) loop.facility_flow = *site.liquid.facility_flow / run.racks;
  if (site.liquid.facility_supply) {
    loop.facility_supply = *site.liquid.facility_supply;
  } else {
    loop.facility_supply =
        supply - std::max(loop.liquid.cdu.rated_approach, loop.least_approach(most, loop.wanted_flow));
  }
  return loop;
}

// Without a set point, the coldest that the CDU holds. A warmer one asks for more flow, which widens the
// approach.
CoolingLoop loop_of(const Site& site, const SiteOperation& run, const LiquidDesign& liquid) {
  constexpr int kRounds = 100;
  if (site.liquid.rack_supply || !site.liquid.facility_supply) {
    return loop_at(site, run, site.liquid.rack_supply.value_or(liquid.usual_supply));
  }
  const Temperature facility = *site.liquid.facility_supply;
  Temperature supply = std::max(kColdestSetPoint, facility + liquid.cdu.rated_approach);
  if (site.air.supply && site.air.humidity)
    supply = std::max(supply, dew_point(*site.air.supply, *site.air.humidity) + kDewMargin);
  for (int round = 0; round < kRounds && supply < liquid.most_supply; ++round) {
    const CoolingLoop loop = loop_at(site, run, supply);
    supply = std::clamp(facility + loop.least_approach(run.demand.to_liquid, loop.wanted_flow), supply,
                        liquid.most_supply);
  }
  return loop_at(site, run, supply);
}

void require_parts(const std::vector<int>& failed, const char* kind, int count, const System& system) {
  if (failed.empty() || failed.back() < count) return;
  if (count == 0) throw InputError("{} has no {}; remove this fault", system.name, kind);
  throw InputError("there is no {0}:{1}; give {0}:0 to {0}:{2}", kind, failed.back(), count - 1);
}

std::map<int, RackFaults> faults_by_rack(const SiteOperation& run, const Health& health) {
  const Cdu cdu = run.loop ? run.loop->liquid.cdu : Cdu();
  const int cdus = run.loop ? divide_up(run.racks, cdu.racks) : 0;
  const int shelves = run.design.power.shelves;
  require_parts(health.pumps, "pump", cdus * cdu.pumps, run.system);
  require_parts(health.cdus, "cdu", cdus, run.system);
  require_parts(health.shelves, "shelf", run.racks * shelves, run.system);
  require_parts(health.leaks, "leak", run.loop ? run.racks * run.system.trays_per_rack : 0, run.system);
  std::map<int, RackFaults> racks;
  const auto served_by = [&](int unit, auto change) {
    for (int rack = unit * cdu.racks; rack < std::min(run.racks, (unit + 1) * cdu.racks); ++rack)
      change(racks[rack]);
  };
  for (const int pump : health.pumps) served_by(pump / cdu.pumps, [](RackFaults& faults) { ++faults.pumps; });
  for (const int unit : health.cdus) served_by(unit, [](RackFaults& faults) { faults.cdu = true; });
  for (const int shelf : health.shelves) ++racks[shelf / shelves].shelves;
  for (const int tray : health.trays) ++racks[tray / run.system.trays_per_rack].trays;
  return racks;
}

void run_plant(const Site& site, SiteOperation& run) {
  const SitePlant& stated = site.plant;
  HeatPlant& plant = run.plant;
  plant.cooler = stated.cooler.value_or(plant.cooler);
  plant.air_supply = site.air.supply.value_or(kUsualAir);
  plant.reused_share = stated.reused_share;
  plant.distribution_loss = site.power.distribution_loss.value_or(plant.distribution_loss);
  ItLoad load{run.demand.to_liquid * run.racks, run.demand.to_air() * run.racks};
  if (run.loop) {
    const Cdu& cdu = run.loop->liquid.cdu;
    plant.water_supply = run.loop->facility_supply;
    plant.water_rise = Kelvins(run.demand.to_liquid.value() / kWater.capacity_rate(run.loop->facility_flow));
    load.cdu_pumps = cdu.pump_power * (run.healthy.flow * run.racks / cdu.rated_flow);
  }
  const double humidity = stated.humidity.value_or(kUsualHumidity);
  if (!stated.weather.empty())
    run.hottest =
        std::ranges::max(stated.weather, {}, [&](const Weather& hour) { return plant.reach(hour); });
  if (stated.hottest) run.hottest = Weather{*stated.hottest, humidity};
  const Weather hottest =
      run.hottest.value_or(Weather{std::max(kUsualHottest, stated.mean.value_or(kUsualMean)), humidity});
  const Temperature mean = stated.mean.value_or(std::min(kUsualMean, hottest.dry_bulb));
  run.design_day = plant_draw(plant, load, hottest);
  run.year = mean_plant_draw(plant, stated.weather.empty() ? synthetic_year(mean, hottest) : stated.weather,
                             [&](std::size_t) { return load; });
  if (stated.weather.empty()) {
    run.assumptions.push_back(
        fmt::format("the year's weather is two waves, with a mean of {}, a crest of {} and {} humidity",
                    show(mean, site.units), show(hottest.dry_bulb, site.units), show_percent(humidity)));
  }
}

void note_assumptions(const Site& site, SiteOperation& run) {
  const auto note_unless = [&](bool is_stated, std::string text) {
    if (!is_stated) run.assumptions.push_back(std::move(text));
  };
  const TrainingRhythm rhythm;
  if (run.loop) {
    const Cdu& cdu = run.loop->liquid.cdu;
    note_unless(site.liquid.cdu.has_value(),
                fmt::format("CDUs of {} at an approach of {}, each for {} of the racks", show(cdu.rated_heat),
                            show(cdu.rated_approach, site.units), cdu.racks));
    note_unless(site.liquid.rack_supply.has_value(),
                "the coolant is supplied at " + show(run.loop->supply, site.units));
    note_unless(site.liquid.facility_supply.has_value(),
                "the facility's water comes at " + show(run.loop->facility_supply, site.units));
    note_unless(
        false,
        fmt::format("the flow is set for a return of {} at full load; a pump's head doubles at no flow",
                    show(run.loop->liquid.design_return, site.units)));
  }
  note_unless(site.air.supply.has_value(), "the air is supplied at " + show(kUsualAir, site.units));
  note_unless(site.plant.cooler.has_value(), "dry coolers take what heat they can");
  note_unless(site.power.distribution_loss.has_value(),
              fmt::format("transformers and UPS lose {}", show_percent(run.plant.distribution_loss)));
  note_unless(site.training.has_value(),
              fmt::format("a training step takes {}, and computes for {} of it", show(rhythm.period),
                          show_percent(rhythm.compute_share)));
  note_unless(
      false,
      "PUE counts a chiller for whatever the coolers cannot reach, and every rack at this load all year");
  note_unless(false, plant_assumptions());
}

}  // namespace

const RackState& SiteOperation::worst() const {
  if (faulted.empty()) return healthy;
  const auto harm = [](const FaultedRack& rack) { return std::pair(rack.state.power.gpus, rack.state.flow); };
  return std::ranges::min_element(faulted, {}, harm)->state;
}

int SiteOperation::gpus_lost() const {
  int trays = 0;
  for (const FaultedRack& rack : faulted)
    trays += rack.state.condition == RackCondition::shut_down ? system.trays_per_rack : rack.faults.trays;
  return trays * system.tray.gpus;
}

SiteOperation operate_site(const Site& site, const System& system, const Health& health) {
  const Gpu& gpu = system.gpu;
  if (site.power_cap) with_origin(site.power_cap_origin, [&] { check_power_cap(gpu, *site.power_cap); });
  SiteOperation run{
      .system = system,
      .design = site.rack_design.empty() ? rack_design(system) : load_rack_design(site.rack_design, system),
      .racks = site.racks.value_or(1)};
  run.gpu_power = std::min(site.power_cap.value_or(gpu.max_power),
                           gpu.idle_power + (gpu.max_power - gpu.idle_power) * site.load);
  run.demand = rack_power(system, run.design, run.gpu_power);
  run.peak = run.demand.wall() * run.design.power.peak_ratio;
  run.swing = training_swing(system, run.design, run.gpu_power, site.training.value_or(TrainingRhythm()));
  if (run.design.liquid) {
    run.design.liquid->cdu = site.liquid.cdu.value_or(run.design.liquid->cdu);
    run.loop = loop_of(site, run, *run.design.liquid);
  }
  const auto settle = [&](const RackFaults& faults) {
    return settle_rack(system, run.design, run.loop, site.air.supply.value_or(kUsualAir), run.gpu_power,
                       faults);
  };
  run.healthy = settle({});
  for (const auto& [rack, faults] : with_origin("--fail", [&] { return faults_by_rack(run, health); }))
    run.faulted.push_back({rack, faults, settle(faults)});
  run_plant(site, run);
  note_assumptions(site, run);
  return run;
}

}  // namespace racktwin
