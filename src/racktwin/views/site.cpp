#include "racktwin/commands/site.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

double kilowatts(Watts power) {
  return rounded(power / kKilowatt);
}

Json rack_json(const SiteOperation& run, const RackState& rack) {
  const bool is_up = rack.condition != RackCondition::shut_down;
  const auto if_up = [&](double value, bool applies = true) {
    return is_up && applies ? Json(rounded(value)) : Json();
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

Json check_json(const SiteCheck& check) {
  return {{"name", check.name},
          {"title", check.title},
          {"status", name_of(check.status)},
          {"needed", check.needed},
          {"available", or_null(check.available)},
          {"margin_ratio", check.margin ? Json(rounded(*check.margin)) : Json()},
          {"margin_k", check.margin_degrees ? Json(rounded(check.margin_degrees->value())) : Json()},
          {"max_racks", check.most_racks},
          {"remedy", or_null(check.remedy)}};
}

void print_rack(Report& out, const SiteResult& result) {
  const SiteOperation& run = result.operation;
  const RackState& rack = run.worst();
  const RackPower& power = rack.power;
  const UnitSystem units = result.site.units;
  out.heading(run.faulted.empty() ? "Each rack"
                                  : fmt::format("The worst of {} with faults; {} lost in all",
                                                counted(static_cast<int>(run.faulted.size()), "rack"),
                                                counted(run.gpus_lost(), "GPU")));
  if (rack.condition == RackCondition::shut_down) {
    out.add("  It shuts down.\n");
    return;
  }
  TextTable table("lrl");
  table.row({"Power", show(power.wall()),
             fmt::format("GPUs {}, CPUs {}, trays {}, switches {}, losses {}", show(power.gpus),
                         show(power.cpus), show(power.trays), show(power.switches), show(power.conversion))});
  table.row({"Peak", show(power.wall() * run.design.power.peak_ratio),
             fmt::format("training swings between {} and {}{}", show(run.swing.low), show(run.swing.high),
                         run.swing.extra_energy > 0
                             ? fmt::format("; the floor adds {} energy", show_percent(run.swing.extra_energy))
                             : "")});
  if (run.loop) {
    table.row({"Heat to liquid", show(power.to_liquid),
               fmt::format("{}: {} from {} to {}, across {}", show_percent(power.to_liquid / power.wall()),
                           show(rack.flow, units), show(rack.supply, units), show(rack.coolant_return, units),
                           show(rack.pressure_drop, units))});
  }
  table.row({"Heat to air", show(power.to_air())});
  table.row(
      {"GPUs", show(rack.gpu, units),
       fmt::format(
           "at {:.0f} W{}", rack.gpu_power.value(),
           rack.condition == RackCondition::normal ? "" : fmt::format(", {}", name_of(rack.condition)))});
  out.add(table);
}

void print_site(Report& out, const SiteOperation& run) {
  const PlantDraw& year = run.year;
  out.heading(run.faulted.empty() ? "The site" : "The site, without the faults");
  TextTable table("lrl");
  table.row(
      {"Over a year", show(year.total()),
       fmt::format("PUE {:.2f}: IT {}, distribution {}, pumps and fans {}, chillers {}", year.pue(),
                   show(year.it), show(year.distribution), show(year.pumps_and_fans), show(year.chillers))});
  table.row({"Hottest day", show(run.design_day.total()), fmt::format("PUE {:.2f}", run.design_day.pue())});
  if (run.loop) table.row({"Chilled water", show_percent(year.chilled_share), "of the year, for the CDUs"});
  if (year.water > Flow()) table.row({"Water", show(year.litres_per_kwh()), "litres for each kWh of IT"});
  if (year.reused > Watts()) table.row({"Heat reused", show(year.reused)});
  out.add(table);
}

std::string margin_of(const SiteCheck& check, UnitSystem units) {
  if (check.margin) return fmt::format("{:+.0f}%", 100 * *check.margin);
  if (!check.margin_degrees) return "";
  const double kelvins = check.margin_degrees->value();
  return units == UnitSystem::us ? fmt::format("{:+.0f} F", kelvins * 1.8)
                                 : fmt::format("{:+.1f} K", kelvins);
}

void print_checks(Report& out, const SiteResult& result) {
  out.heading("Checks");
  TextTable table("llrrrl");
  table.header({"", "", "needs", "has", "margin"});
  std::vector<std::string> remedies;
  for (const SiteCheck& check : result.sheet.checks) {
    const bool fails = check.status == CheckStatus::fail;
    table.row({fails ? "FAIL" : name_of(check.status), check.title, check.needed, check.available,
               margin_of(check, result.site.units), fails ? "" : check.remedy});
    if (fails) remedies.push_back(fmt::format("{}: {}", check.title, check.remedy));
  }
  out.add(table);
  out.list("Remedies", remedies);
}

void print_verdict(Report& out, const SiteSheet& sheet) {
  const int unknown = sheet.count(CheckStatus::unknown);
  const std::string tally = fmt::format("{} passed, {} failed, {} unknown", sheet.count(CheckStatus::pass),
                                        sheet.count(CheckStatus::fail), unknown);
  const std::optional<bool> ready = sheet.is_ready();
  out.heading(
      fmt::format("{}: {}", !ready ? "Not known to be ready" : (*ready ? "Ready" : "Not ready"), tally));
  const auto title = [&](const std::string& name) {
    return std::ranges::find(sheet.checks, name, &SiteCheck::name)->title;
  };
  if (sheet.most_racks && sheet.most_racks_on_peak) {
    out.format("  Room for {}{}; the limit is \"{}\".\n",
               unknown > 0 && *sheet.most_racks > 0 ? "at most " : "", counted(*sheet.most_racks, "rack"),
               title(sheet.limited_by));
    if (sheet.most_racks_on_peak < sheet.most_racks)
      out.format("  Room for {} if the supply must carry every rack's peak at once.\n",
                 show_count(*sheet.most_racks_on_peak));
  }
  out.format("  {}\n", kSiteNotice);
}

}  // namespace

Json to_json(const SiteResult& result) {
  const SiteOperation& run = result.operation;
  const SiteSheet& sheet = result.sheet;
  Json json = {{"site", or_null(result.site.name)},
               {"system", run.system.name},
               {"racks", run.racks},
               {"load_ratio", result.site.load},
               {"ready", sheet.is_ready()},
               {"max_racks", sheet.most_racks},
               {"limited_by", or_null(sheet.limited_by)},
               {"max_racks_on_peak", sheet.most_racks_on_peak},
               {"limited_on_peak_by", or_null(sheet.limited_on_peak_by)},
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
  json["faulted_racks"] = Json::array();
  for (const FaultedRack& rack : run.faulted)
    json["faulted_racks"].emplace_back(Json{{"rack", rack.index}}).update(rack_json(run, rack.state));
  for (const SiteCheck& check : sheet.checks) json["checks"].push_back(check_json(check));
  json["assumptions"] = result.assumptions;
  for (const Figure& figure : run.design.figures) {
    if (figure.assumed && !figure.key.starts_with("price"))
      json["assumptions"].push_back(fmt::format("{} = {}: {}", figure.key, figure.value, figure.source));
  }
  json["notice"] = kSiteNotice;
  return json;
}

void print_report(Report& out, const SiteResult& result) {
  const Site& site = result.site;
  const SiteOperation& run = result.operation;
  out.add(
      bold(fmt::format("{}{} of {} at {} load{}", site.name.empty() ? "" : site.name + ": ",
                       counted(run.racks, "rack"), run.system.name, show_percent(site.load),
                       site.power_cap ? fmt::format(", capped at {:.0f} W", site.power_cap->value()) : "")) +
      "\n");
  print_rack(out, result);
  print_site(out, run);
  print_checks(out, result);
  std::vector<std::string> notes = result.assumptions;
  for (const Figure& figure : run.design.figures) {
    if (result.with_sources)
      notes.push_back(fmt::format("{} = {} ({}{})", figure.key, figure.value,
                                  figure.assumed ? "assumed: " : "", figure.source));
  }
  if (!result.with_sources)
    notes.emplace_back(
        "the GPUs' thermal resistance and limits, and other figures of the rack, are guesses; --sources "
        "lists them");
  out.list("Assumptions", notes);
  print_verdict(out, result.sheet);
}

Json to_json(const SiteTemplate& result) {
  return {{"path", or_null(result.path)}, {"toml", site_template()}};
}

void print_report(Report& out, const SiteTemplate& result) {
  if (result.path.empty()) out.add(site_template());
}

}  // namespace racktwin
