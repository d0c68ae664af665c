#include "racktwin/api/site.hpp"

#include <nlohmann/json.hpp>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/output.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

Site site_of(const SiteRequest& request) {
  Site site = request.path.empty() ? Site() : read_site(request.path);
  const auto replace = [](auto& stated, const auto& given) {
    if (given) stated = given;
  };
  if (!request.system.empty()) site.system = request.system;
  if (site.system.empty()) site.system = kDefaultSystem;
  replace(site.racks, request.racks);
  site.load = request.load.value_or(site.load);
  site.units = request.units.value_or(site.units);
  replace(site.power_cap, request.power_cap);
  if (request.power_cap) site.power_cap_origin = "--power-cap";
  replace(site.power.it_capacity, request.it_power);
  replace(site.power.utility_capacity, request.utility_power);
  replace(site.liquid.rack_supply, request.rack_supply);
  replace(site.liquid.facility_supply, request.facility_supply);
  return site;
}

Health health_of(const std::vector<std::string>& texts, const System& system, int gpus) {
  std::vector<Fault> faults;
  for (const std::string& text : texts) {
    const Fault& fault = faults.emplace_back(parse_fault(text, system, gpus));
    if (fault.at)
      throw InputError("{} has a time, and a site is in its steady state; remove it, or use replay",
                       quote(text));
    if (!fault.is_in_facility() && fault.kind != FaultKind::leak && fault.kind != FaultKind::tray) {
      throw InputError("{} does not bear on a site; give pump:0, cdu:0, shelf:1, leak:3 or tray:3",
                       quote(text));
    }
  }
  return health_after(faults);
}

template <typename Value>
ResultJson value_or_null(const std::optional<Value>& value) {
  return value ? ResultJson(*value) : ResultJson();
}

ResultJson text_or_null(const std::string& text) {
  return text.empty() ? ResultJson() : ResultJson(text);
}

double kilowatts(Watts power) {
  return rounded(power / kKilowatt);
}

ResultJson rack_json(const SiteOperation& run, const RackState& rack) {
  const bool is_up = rack.condition != RackCondition::shut_down;
  const auto if_up = [&](double value, bool applies = true) {
    return is_up && applies ? ResultJson(rounded(value)) : ResultJson();
  };
  const bool is_liquid = run.loop.has_value();
  const double tray_heat =
      (rack.power.to_liquid - rack.power.switches * (is_liquid ? run.loop->liquid.to_liquid.switches : 0))
          .value();
  const double trays = is_up ? rack.power.gpus / rack.gpu_power / run.system.tray.gpus : 1;
  return {{"condition", name_of(rack.condition)},
          {"gpu_w", rounded(rack.gpu_power.value())},
          {"gpu_c", if_up(rack.gpu.celsius)},
          {"rack_kw", kilowatts(rack.power.wall())},
          {"rack_peak_kw", kilowatts(rack.power.wall() * run.design.power.peak_ratio)},
          {"liquid_kw", kilowatts(rack.power.to_liquid)},
          {"air_kw", kilowatts(rack.power.to_air())},
          {"flow_lpm", rounded(rack.flow / kLitrePerMinute)},
          {"compute_tray_flow_lpm",
           if_up(rack.flow / kLitrePerMinute * tray_heat / rack.power.to_liquid.value() / trays, is_liquid)},
          {"supply_c", if_up(rack.supply.celsius, is_liquid)},
          {"return_c", if_up(rack.coolant_return.celsius, is_liquid)},
          {"pressure_drop_kpa", rounded(rack.pressure_drop / kKilopascal)},
          {"parts",
           {{"gpus_kw", kilowatts(rack.power.gpus)},
            {"cpus_kw", kilowatts(rack.power.cpus)},
            {"trays_kw", kilowatts(rack.power.trays)},
            {"switches_kw", kilowatts(rack.power.switches)},
            {"conversion_kw", kilowatts(rack.power.conversion)}}}};
}

ResultJson check_json(const SiteCheck& check) {
  return {
      {"name", check.name},
      {"title", check.title},
      {"status", name_of(check.status)},
      {"needed", check.needed},
      {"available", text_or_null(check.available)},
      {"margin_ratio", check.margin ? ResultJson(rounded(*check.margin)) : ResultJson()},
      {"margin_k", check.margin_degrees ? ResultJson(rounded(check.margin_degrees->value())) : ResultJson()},
      {"max_racks", value_or_null(check.most_racks)},
      {"remedy", text_or_null(check.remedy)}};
}

}  // namespace

SiteResult assess_site(const SiteRequest& request) {
  SiteResult result{.site = site_of(request)};
  const Site& site = result.site;
  const System system = with_origin("--system", [&] { return load_system(site.system); });
  const int gpus = Budget{.racks = site.racks.value_or(1)}.on(system).value_or(0);
  result.operation = operate_site(
      site, system, with_origin("--fail", [&] { return health_of(request.faults, system, gpus); }));
  result.sheet = check_site(site, result.operation);
  result.assumptions = result.operation.assumptions;
  result.assumptions.emplace_back(kCheckAssumptions);
  if (site.rack_design.empty() && result.operation.design.name != system.name) {
    result.assumptions.push_back(fmt::format("the rack is built like a {} rack, in proportion to its GPUs",
                                             result.operation.design.name));
  }
  return result;
}

std::string to_json(const SiteResult& result) {
  const SiteOperation& run = result.operation;
  const SiteSheet& sheet = result.sheet;
  ResultJson json = {{"site", text_or_null(result.site.name)},
                     {"system", run.system.name},
                     {"racks", run.racks},
                     {"load_ratio", result.site.load},
                     {"ready", value_or_null(sheet.is_ready())},
                     {"max_racks", value_or_null(sheet.most_racks)},
                     {"limited_by", text_or_null(sheet.limited_by)},
                     {"max_racks_on_peak", value_or_null(sheet.most_racks_on_peak)},
                     {"limited_on_peak_by", text_or_null(sheet.limited_on_peak_by)},
                     {"it_kw", kilowatts(run.year.it)},
                     {"site_kw", kilowatts(run.year.total())},
                     {"pue", rounded(run.year.pue())},
                     {"hottest_day_site_kw", kilowatts(run.design_day.total())},
                     {"hottest_day_pue", rounded(run.design_day.pue())},
                     {"chiller_time_ratio", rounded(run.year.chilled_share)},
                     {"water_l_per_kwh", rounded(run.year.litres_per_kwh())},
                     {"reused_kw", kilowatts(run.year.reused)},
                     {"training_swing",
                      {{"rack_high_kw", kilowatts(run.swing.high)},
                       {"rack_low_kw", kilowatts(run.swing.low)},
                       {"extra_energy_ratio", rounded(run.swing.extra_energy)}}}};
  json.update(rack_json(run, run.worst()));
  json["gpus_lost"] = run.gpus_lost();
  json["faulted_racks"] = ResultJson::array();
  for (const FaultedRack& rack : run.faulted)
    json["faulted_racks"].emplace_back(ResultJson{{"rack", rack.index}}).update(rack_json(run, rack.state));
  for (const SiteCheck& check : sheet.checks) json["checks"].push_back(check_json(check));
  json["assumptions"] = result.assumptions;
  for (const Figure& figure : run.design.figures) {
    if (figure.assumed && !figure.key.starts_with("price"))
      json["assumptions"].push_back(fmt::format("{} = {}: {}", figure.key, figure.value, figure.source));
  }
  json["notice"] = kSiteNotice;
  return json_document(json);
}

}  // namespace racktwin
