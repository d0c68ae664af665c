#include <algorithm>

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/site.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin::cli {
namespace {

std::string counted(int count, const char* noun) {
  return fmt::format("{} {}{}", show_count(count), noun, count == 1 ? "" : "s");
}

void print_rack(const SiteResult& result) {
  const SiteOperation& run = result.operation;
  const RackState& rack = run.worst();
  const RackPower& power = rack.power;
  const UnitSystem units = result.site.units;
  print_heading(run.faulted.empty() ? "Each rack"
                                    : fmt::format("The worst of {} with faults; {} lost in all",
                                                  counted(static_cast<int>(run.faulted.size()), "rack"),
                                                  counted(run.gpus_lost(), "GPU")));
  if (rack.condition == RackCondition::shut_down) {
    print("  It shuts down.\n");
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
  print(table.text());
}

void print_site(const SiteOperation& run) {
  const PlantDraw& year = run.year;
  print_heading(run.faulted.empty() ? "The site" : "The site, without the faults");
  TextTable table("lrl");
  table.row(
      {"Over a year", show(year.total()),
       fmt::format("PUE {:.2f}: IT {}, distribution {}, pumps and fans {}, chillers {}", year.pue(),
                   show(year.it), show(year.distribution), show(year.pumps_and_fans), show(year.chillers))});
  table.row({"Hottest day", show(run.design_day.total()), fmt::format("PUE {:.2f}", run.design_day.pue())});
  if (run.loop) table.row({"Chilled water", show_percent(year.chilled_share), "of the year, for the CDUs"});
  if (year.water > Flow()) table.row({"Water", show(year.litres_per_kwh()), "litres for each kWh of IT"});
  if (year.reused > Watts()) table.row({"Heat reused", show(year.reused)});
  print(table.text());
}

std::string margin_of(const SiteCheck& check, UnitSystem units) {
  if (check.margin) return fmt::format("{:+.0f}%", 100 * *check.margin);
  if (!check.margin_degrees) return "";
  const double kelvins = check.margin_degrees->value();
  return units == UnitSystem::us ? fmt::format("{:+.0f} F", kelvins * 1.8)
                                 : fmt::format("{:+.1f} K", kelvins);
}

void print_checks(const SiteResult& result) {
  print_heading("Checks");
  TextTable table("llrrrl");
  table.header({"", "", "needs", "has", "margin"});
  std::vector<std::string> remedies;
  for (const SiteCheck& check : result.sheet.checks) {
    const bool fails = check.status == CheckStatus::fail;
    table.row({fails ? "FAIL" : name_of(check.status), check.title, check.needed, check.available,
               margin_of(check, result.site.units), fails ? "" : check.remedy});
    if (fails) remedies.push_back(fmt::format("{}: {}", check.title, check.remedy));
  }
  print(table.text());
  print_list("Remedies", remedies);
}

void print_verdict(const SiteSheet& sheet) {
  const int unknown = sheet.count(CheckStatus::unknown);
  const std::string tally = fmt::format("{} passed, {} failed, {} unknown", sheet.count(CheckStatus::pass),
                                        sheet.count(CheckStatus::fail), unknown);
  const std::optional<bool> ready = sheet.is_ready();
  print_heading(
      fmt::format("{}: {}", !ready ? "Not known to be ready" : (*ready ? "Ready" : "Not ready"), tally));
  const auto title = [&](const std::string& name) {
    return std::ranges::find(sheet.checks, name, &SiteCheck::name)->title;
  };
  if (sheet.most_racks && sheet.most_racks_on_peak) {
    print(fmt::format("  Room for {}{}; the limit is \"{}\".\n",
                      unknown > 0 && *sheet.most_racks > 0 ? "at most " : "",
                      counted(*sheet.most_racks, "rack"), title(sheet.limited_by)));
    if (sheet.most_racks_on_peak < sheet.most_racks)
      print(fmt::format("  Room for {} if the supply must carry every rack's peak at once.\n",
                        show_count(*sheet.most_racks_on_peak)));
  }
  print(fmt::format("  {}\n", kSiteNotice));
}

void print_report(const SiteResult& result, bool with_sources) {
  const Site& site = result.site;
  const SiteOperation& run = result.operation;
  print(
      bold(fmt::format("{}{} of {} at {} load{}", site.name.empty() ? "" : site.name + ": ",
                       counted(run.racks, "rack"), run.system.name, show_percent(site.load),
                       site.power_cap ? fmt::format(", capped at {:.0f} W", site.power_cap->value()) : "")) +
      "\n");
  print_rack(result);
  print_site(run);
  print_checks(result);
  std::vector<std::string> notes = result.assumptions;
  for (const Figure& figure : run.design.figures) {
    if (with_sources)
      notes.push_back(fmt::format("{} = {} ({}{})", figure.key, figure.value,
                                  figure.assumed ? "assumed: " : "", figure.source));
  }
  if (!with_sources)
    notes.emplace_back(
        "the GPUs' thermal resistance and limits, and other figures of the rack, are guesses; --sources "
        "lists them");
  print_list("Assumptions", notes);
  print_verdict(result.sheet);
}

class SiteCommand : public Command {
 public:
  void declare(Flags& flags) override {
    const auto parsed = [&](const char* name, const char* value, const char* help, auto& target,
                            auto parser) {
      flags.add(name, value, help, [&target, parser](const std::string& text) { target = parser(text); });
    };
    flags.text("FILE", "", "The site, in TOML; without one, what a rack needs", request_.path);
    flags.toggle("--init", "Write a commented FILE to fill in, or print one", is_init_);
    flags.toggle("--sources", "List the rack's figures with their sources", with_sources_);
    parsed("--units", "UNITS", "metric (default) or us", request_.units, parse_unit_system);
    flags.texts("--fail", "PART", "pump:0, cdu:0, shelf:1, leak:3 or tray:3; repeatable", request_.faults);
    flags.group("In place of what the file states");
    declare_system(flags, request_.system);
    flags.count("--racks", "Racks to install (default 1)", request_.racks, 1, kMostGpus);
    parsed("--load", "SHARE", "From idle (0%) to the GPUs' rating (100%, the default)", request_.load,
           parse_fraction);
    parsed("--power-cap", "POWER", "For each GPU, such as 1000W", request_.power_cap, parse_positive<Watts>);
    parsed("--it-power", "POWER", "Free for the racks, such as 2MW", request_.it_power,
           parse_positive<Watts>);
    parsed("--utility-power", "POWER", "Free for the racks and their cooling", request_.utility_power,
           parse_positive<Watts>);
    parsed("--rack-supply-temp", "TEMP", "Of the coolant, such as 30C or 86F", request_.rack_supply,
           parse_water_temperature);
    parsed("--facility-supply-temp", "TEMP", "Of the water to the CDUs", request_.facility_supply,
           parse_water_temperature);
  }

  Exit run(const Common& common) override {
    if (is_init_) return initialise(common);
    const SiteResult result = assess_site(request_);
    common.deliver(result, [&] { print_report(result, with_sources_); });
    std::vector<std::string> failures;
    for (const SiteCheck& check : result.sheet.checks) {
      if (check.status == CheckStatus::fail)
        failures.push_back(fmt::format("{} (needs {}, has {})", check.name, check.needed, check.available));
    }
    if (failures.empty()) return Exit::answered;
    constexpr std::size_t kNamed = 3;
    const std::string more =
        failures.size() > kNamed ? fmt::format(" and {} more", failures.size() - kNamed) : "";
    warn(fmt::format("the site fails on {}{}",
                     join(std::span(failures).first(std::min(kNamed, failures.size())), ", "), more));
    return Exit::answer_is_no;
  }

 private:
  Exit initialise(const Common& common) const {
    common.allow_only("--init", {"--init", "FILE"});
    const std::string& path = request_.path;
    if (path.empty()) {
      print(site_template());
      return Exit::answered;
    }
    if (is_file(path)) throw InputError("--init: {} exists; remove it, or give another name", path);
    write_file(path, site_template());
    warn(fmt::format("wrote {0}; fill it in, then run `racktwin site {0}`", path));
    return Exit::answered;
  }

  SiteRequest request_;
  bool is_init_ = false;
  bool with_sources_ = false;
};

}  // namespace

const CommandEntry kSiteCommand = {"site", "Check that a hall can feed, cool and carry the racks",
                                   "racktwin site examples/sites/retrofit.toml", make_command<SiteCommand>};

}  // namespace racktwin::cli
